# Runs the action on each pull request that changes it, with the demo and an empty sandbox.
name: diff action

on:
  pull_request:
    paths: [integrations/github-diff/**, .github/workflows/diff-action.yml]

permissions:
  contents: read
  pull-requests: write

jobs:
  demo:
    # The token of a pull request from a fork may not comment.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-24.04
    env:
      RUSTUP_TOOLCHAIN: "1.95"
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: |
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
          cargo install --debug --locked --path crates/bowline-cli
          kubeconfig=$(bowline sandbox up)
          echo "KUBECONFIG=$kubeconfig" >>"$GITHUB_ENV"
      - id: diff
        uses: ./integrations/github-diff
        with:
          config: examples/demo
      - env:
          CHANGES: ${{ steps.diff.outputs.changes }}
        run: test "$CHANGES" = true
