# A hook of `pyenv exec`. A trial can write neither pyenv's shims nor its Pythons.
pyenv-rehash() { :; }
export -f pyenv-rehash
# pip goes by file modes to choose between those Pythons and the trial's home folder.
if [[ ${PYENV_COMMAND##*/} == pip* || "$*" == *" -m pip "* ]] && [[ ! -e ${PYENV_BIN_PATH%/*}/pyvenv.cfg ]]; then
  [[ " $* " != *" install "* || " $* " =~ \ (-t|--target|--prefix|--root|--python)[\ =] ]] || export PIP_USER=1
fi
