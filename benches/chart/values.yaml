startDelay: 0s
