name: Leaderboard

on:
  push:
    branches: [main]
    paths: [leaderboard/**, gtbench/leaderboard/**, plugins/gtbench_zoo/suites/**]
  pull_request:
    paths: [leaderboard/**, gtbench/leaderboard/**, plugins/gtbench_zoo/suites/**]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  verify:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
          cache: pip
          cache-dependency-path: constraints.txt
      - run: pip install --constraint constraints.txt .
      # Building verifies every entry first.
      - run: gtbench leaderboard build --out site
      - uses: actions/upload-pages-artifact@v3
        with:
          path: site

  publish:
    if: github.event_name != 'pull_request'
    needs: verify
    runs-on: ubuntu-latest
    concurrency: pages
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.pages.outputs.page_url }}
    steps:
      - id: pages
        uses: actions/deploy-pages@v4
