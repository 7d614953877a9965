# Copy to .github/workflows/, with taubench.toml at the top of the repository. Set the variables
# MODEL_NAME and MODEL_BASE_URL, and TAUBENCH_REQUIREMENT to
# `pytest-taubench[tau2] @ git+URL@REVISION`. For your own agent, also install what it needs in the
# jobs `pull-request` and `play`. Set MODEL_VERSION to a text that you change whenever the model
# does, such as its checkpoint's hash. Without it, the model is asked every time.
#
# A pull request plays a sample, reuses the replies in baseline/, and stops once its verdict is
# sure. A tag asks for everything anew, and is released only if the gate is met. Commit its artifact
# `baseline` as that folder. Until there is one, only the thresholds apply.
#
# To go on with a run, press "Re-run all jobs", which plays nothing twice. "Re-run failed jobs"
# would skip the shards, since they succeed also when the gate is not met. Change a variable first:
# - after a spent budget, TAUBENCH_SAMPLE_BUDGET or TAUBENCH_SHARD_BUDGET;
# - after an inconclusive release, TAUBENCH_FLAGS, such as to --taubench-trials=8;
# - after changing the simulator, the data or the domains, TAUBENCH_FLAGS to
#   --taubench-accept-baseline, until the next baseline is committed.
name: τ-bench gate
on:
  pull_request:
  push:
    tags: ["v*"]

permissions:
  contents: read

# A newer push to a pull request ends the spending on the older one.
concurrency:
  group: taubench-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

env:
  REQUIREMENT: ${{ vars.TAUBENCH_REQUIREMENT }}
  MODEL_NAME: ${{ vars.MODEL_NAME }}
  MODEL_BASE_URL: ${{ vars.MODEL_BASE_URL }}
  MODEL_VERSION: ${{ vars.MODEL_VERSION }}
  FLAGS: ${{ vars.TAUBENCH_FLAGS }}
  GH_REPO: ${{ github.repository }}
  REPORT: taubench-report.json

jobs:
  pull-request:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install "$REQUIREMENT"
      - uses: actions/cache/restore@v5
        with:
          path: runs
          key: taubench-${{ github.run_id }}-sample-${{ github.run_attempt }}
          restore-keys: taubench-${{ github.run_id }}-sample-
      # With `exec`, the signal that cancels the job reaches pytest.
      - name: Play a sample
        env:
          BUDGET: ${{ vars.TAUBENCH_SAMPLE_BUDGET || '15M-tokens' }}
          MODEL_API_KEY: ${{ secrets.MODEL_API_KEY }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        timeout-minutes: 330 # under the job's limit, so that the folder is still saved
        run: |
          read -ra flags <<< "$FLAGS"
          if [ -d baseline ]; then flags+=(--taubench-baseline=baseline --taubench-reuse=baseline); fi
          exec pytest --taubench-config=taubench.toml --taubench-sample=40 --taubench-trials=1 \
            --taubench-fail-under=0.5 --taubench-stop-early --taubench-concurrency=8 \
            --taubench-budget="$BUDGET" --taubench-out=runs/sample --taubench-resume \
            --taubench-html=report.html "${flags[@]}"
      - if: always()
        uses: actions/cache/save@v5
        with:
          path: runs
          key: taubench-${{ github.run_id }}-sample-${{ github.run_attempt }}
      - if: always()
        uses: actions/upload-artifact@v7
        with:
          name: sample-report
          path: report.html
          overwrite: true

  play:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2]
    env:
      SHARD: ${{ matrix.shard }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install "$REQUIREMENT"
      - uses: actions/cache/restore@v5
        with:
          path: runs
          key: taubench-${{ github.run_id }}-${{ matrix.shard }}-${{ github.run_attempt }}
          restore-keys: taubench-${{ github.run_id }}-${{ matrix.shard }}-
      # This step fails only if the shard is broken. The merge judges the scores.
      - name: Play this shard
        env:
          BUDGET: ${{ vars.TAUBENCH_SHARD_BUDGET || '60M-tokens' }}
          MODEL_API_KEY: ${{ secrets.MODEL_API_KEY }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        timeout-minutes: 330 # under the job's limit, so that the folder is still saved
        run: |
          read -ra flags <<< "$FLAGS"
          if [ -d baseline ]; then flags+=(--taubench-baseline=baseline --taubench-max-drop=10%); fi
          exec pytest --taubench-config=taubench.toml --taubench-shard="$SHARD/2" \
            --taubench-await-merge --taubench-budget="$BUDGET" \
            --taubench-out="runs/shard-$SHARD" --taubench-resume "${flags[@]}"
      - if: always()
        uses: actions/cache/save@v5
        with:
          path: runs
          key: taubench-${{ github.run_id }}-${{ matrix.shard }}-${{ github.run_attempt }}
      - if: always()
        uses: actions/upload-artifact@v7
        with:
          name: shard-${{ matrix.shard }}
          path: runs
          overwrite: true

  release:
    needs: play
    if: ${{ !cancelled() && github.event_name == 'push' }}
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install "$REQUIREMENT"
      # Each artifact holds its shard's folder. Without merge-multiple, a lone match would be
      # unpacked one level higher than several are.
      - uses: actions/download-artifact@v8
        with:
          pattern: shard-*
          path: runs
          merge-multiple: true
      - name: Gate the whole run
        run: taubench merge runs/shard-* --out=whole --html=whole/report.html --json="$REPORT"
      - name: Say how to go on
        if: failure()
        run: |
          echo '::notice::If the gate is inconclusive, set the variable TAUBENCH_FLAGS to the' \
            'flags that the summary names, and press "Re-run all jobs", not "Re-run failed jobs".'
      - if: always()
        uses: actions/upload-artifact@v7
        with:
          name: whole-run
          path: whole
          overwrite: true
      - name: Write the next baseline
        run: taubench baseline whole baseline
      - uses: actions/upload-artifact@v7
        with:
          name: baseline
          path: baseline
          overwrite: true
      - name: Release, with the report
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" "$REPORT" --verify-tag --generate-notes
