# Measures new releases, nightlies and commits, stores the results, and deploys the site.
# The job that runs the code under test has no right to write.
name: Measure

on:
  schedule:
    - cron: "17 6 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: measure

jobs:
  measure:
    runs-on: ubuntu-latest
    timeout-minutes: 330
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: scripts/setup
      # Hosted runners have several processor models, and each model's results go to a folder of its own.
      - name: Measure what is new
        run: |
          status=0
          .venv/bin/distbench stacks --refresh || status=1
          for range in keras-3.15.1.. tensorflow-2.21.0.. keras-3.16.0,jax.. jax-0.12.2.. \
            keras-nightly==latest keras-nightly==latest,jax tf-nightly==latest; do
            timeout 40m .venv/bin/distbench run "$range" --machine github-ubuntu --any-machine || status=1
          done
          exit "$status"
      # Most commits carry their parent's results, so looking far back costs little and fills what an earlier run left.
      - name: Follow Keras's main line
        if: ${{ !cancelled() }}
        run: >-
          timeout 40m .venv/bin/distbench run 'master~40..master' --repo https://github.com/keras-team/keras
          --case DenseSGD --case DenseAdam --case SmallCNN --case EmbeddingRMSprop --machine github-ubuntu --any-machine
      - if: ${{ !cancelled() }} # a nightly that does not install loses no other result
        uses: actions/upload-artifact@v4
        with:
          name: measured
          path: |
            results
            distbench/stacks/catalogue.json
            distbench/stacks/locks

  publish:
    needs: measure
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    permissions:
      contents: write
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.ref }}
      - uses: actions/download-artifact@v4
        with:
          name: measured
          path: ${{ runner.temp }}/measured
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: scripts/setup
      - name: Store the results
        run: |
          for path in results distbench/stacks/catalogue.json distbench/stacks/locks; do
            cp -rT "$RUNNER_TEMP/measured/$path" "$path"
            git add "$path"
          done
          .venv/bin/python scripts/refresh_findings.py
          git add --update
          if ! git diff --cached --quiet; then
            git -c user.name='github-actions[bot]' -c user.email='41898282+github-actions[bot]@users.noreply.github.com' \
              commit -m 'Measure new releases, nightlies and commits'
            git push
          fi
      - run: scripts/site
      - uses: actions/upload-pages-artifact@v3
        with:
          path: public
      - id: deploy
        uses: actions/deploy-pages@v4
