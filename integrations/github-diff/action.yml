name: bowline diff
description: Keeps one comment on a pull request that shows what `bowline apply` would change. bowline must be on PATH.

inputs:
  config:
    description: The stack's folder or file, or a Helmfile project's state file.
    default: .
  profile:
    description: The profile, or a Helmfile project's environment.
    default: ""
  arguments:
    description: Further arguments of `bowline diff`, one on each line, such as `--var=tag=1.4`. No shell reads them.
    default: ""
  pull-request:
    description: The number of the pull request. Without one, the diff goes only to the job's summary.
    default: ${{ github.event.pull_request.number }}
  token:
    description: A token that may write to pull requests.
    default: ${{ github.token }}

outputs:
  changes:
    description: "`true` if an apply would change anything, and otherwise `false`."
    value: ${{ steps.diff.outputs.changes }}

runs:
  using: composite
  steps:
    - id: diff
      shell: bash
      env:
        INPUT_CONFIG: ${{ inputs.config }}
        INPUT_PROFILE: ${{ inputs.profile }}
        INPUT_ARGUMENTS: ${{ inputs.arguments }}
        INPUT_PULL_REQUEST: ${{ inputs.pull-request }}
        INPUT_TOKEN: ${{ inputs.token }}
      run: '"$GITHUB_ACTION_PATH/post-diff"'
