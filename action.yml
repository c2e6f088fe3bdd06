name: distbench
description: Go or no-go on a pull request that changes Keras, TensorFlow or JAX, from training your models on both sides

inputs:
  file:
    description: The requirements file, pyproject.toml, lock file or environment.yml, from the working directory. With ",jax" after it, Keras runs on JAX even if the file has TensorFlow too
    default: requirements.txt
  keras-source:
    description: With "true", the working directory is a checkout of Keras itself, and the pull request is checked against its merge base with `base`
    default: "false"
  base:
    description: The git ref with the file as it is now. The default suits a checkout with fetch-depth 2
    default: HEAD^1
  working-directory:
    description: Where the file and the settings are
    default: .
  python-version:
    description: The Python that the stacks are installed for, 3.11 or later
    default: "3.11"
  key:
    description: Tells the comments of several gates on one pull request apart
    default: check
  token:
    description: For the comment. It needs write access to pull requests; without that, only the summary is written
    default: ${{ github.token }}

outputs:
  decision:
    description: go, no-go, undecided, or same when both sides are one stack
    value: ${{ steps.check.outputs.decision }}
  reports:
    description: The folder with report.md, and unless nothing was measured, report.json, report.xml and report.html
    value: ${{ steps.check.outputs.reports }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false

    - id: install
      name: Install distbench
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      # This Python finds its library by itself only in the folder where hosted runners keep it. setup-python would set
      # LD_LIBRARY_PATH, but for the rest of the user's job too, and together with PATH.
      run: |
        export LD_LIBRARY_PATH="${PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        printf 'library-path=%s\n' "$LD_LIBRARY_PATH" >>"$GITHUB_OUTPUT"
        "$PYTHON" -m venv "$RUNNER_TEMP/distbench"
        "$RUNNER_TEMP/distbench/bin/pip" install --quiet "$GITHUB_ACTION_PATH"

    # This step runs the code under test, so it has no token.
    - id: check
      name: Train on both stacks
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        OLD: ${{ inputs.base }}:${{ inputs.file }}
        NEW: ${{ inputs.file }}
        BASE: ${{ inputs.base }}
        KERAS_SOURCE: ${{ inputs.keras-source }}
        LD_LIBRARY_PATH: ${{ steps.install.outputs.library-path }}
      run: |
        # Names and errors from the pull request reach the log, where the runner must not take them for its commands.
        exec 2>&1
        resume=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
        echo "::stop-commands::$resume"
        trap 'printf "\n::%s::\n" "$resume"' EXIT
        distbench="$RUNNER_TEMP/distbench/bin/distbench"
        reports=$(mktemp -d "$RUNNER_TEMP/reports.XXXXXX")
        if [ "$KERAS_SOURCE" = true ]; then OLD=".@$BASE...HEAD" NEW=.@HEAD; fi
        if old=$("$distbench" resolve -- "$OLD") && new=$("$distbench" resolve -- "$NEW") && [ "$old" = "$new" ]; then
          decision=same
          printf '## Nothing to check\n\nKeras, its backend and their dependencies stay as they are.\n\n' >"$reports/report.md"
          # The indentation makes a code block, in which the pull request's text stays text.
          "$distbench" resolve --against="$OLD" -- "$NEW" 2>&1 >/dev/null | tr '\r' ' ' |
            sed -n 's/^Not tested: /    &/p' >>"$reports/report.md"
        else
          printf '## UNDECIDED\n\nThe check ended without a report. See the log of this job.\n' >"$reports/report.md"
          status=0
          "$distbench" check --report="$reports"/report.{md,json,xml,html} -- "$OLD" "$NEW" || status=$?
          case $status in 0) decision=go ;; 1) decision=no-go ;; *) decision=undecided ;; esac
        fi
        printf 'decision=%s\nreports=%s\n' "$decision" "$reports" >>"$GITHUB_OUTPUT"

    - id: comment
      name: Report
      shell: bash
      env:
        GITHUB_TOKEN: ${{ inputs.token }}
        KEY: ${{ inputs.key }}
        DECISION: ${{ steps.check.outputs.decision }}
        REPORTS: ${{ steps.check.outputs.reports }}
        LD_LIBRARY_PATH: ${{ steps.install.outputs.library-path }}
      run: |
        create=--create
        if [ "$DECISION" = same ]; then create=--no-create; fi
        "$RUNNER_TEMP/distbench/bin/distbench" comment --key="$KEY" "$create" "$REPORTS/report.md" ||
          echo "::warning::distbench could not comment; the report is in the job's summary"
        [ "$DECISION" = go ] || [ "$DECISION" = same ]
