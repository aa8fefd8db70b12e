startDelay: 0s
greeting: Hello
