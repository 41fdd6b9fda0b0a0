repo:
  namespace: popmeter
