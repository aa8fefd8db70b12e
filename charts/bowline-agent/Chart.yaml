apiVersion: v2
name: bowline-agent
description: Runs signed bowline bundles from inside a cluster's network
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
