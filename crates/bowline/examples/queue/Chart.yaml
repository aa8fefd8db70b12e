apiVersion: v2
name: queue
description: The chart that the example `stack` installs
version: 0.1.0
