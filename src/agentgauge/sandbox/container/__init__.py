"""The `container` sandbox: one container a trial, through the podman or docker command."""
