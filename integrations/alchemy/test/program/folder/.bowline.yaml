secrets:
  providers:
    alchemy: {type: env}
