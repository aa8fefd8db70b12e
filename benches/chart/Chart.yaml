apiVersion: v2
name: generated
description: What each release of a generated stack installs
version: 1.0.0
