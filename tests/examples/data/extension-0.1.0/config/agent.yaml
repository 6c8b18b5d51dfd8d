agents:
  polly:
    connector: parrot
    params: {times: 2}
