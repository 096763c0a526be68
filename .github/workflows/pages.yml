# Builds the book and publishes it. In the repository's settings, set Pages to "GitHub Actions".
# Each run also replaces the branch `colab`, which holds the notebooks that the Colab buttons open.
name: Pages

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: pages

jobs:
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    defaults:
      run:
        shell: bash -el {0}  # a login shell, in which the environment is active
    steps:
      - uses: actions/checkout@v5
      - name: Install Python, with a PyTorch for the CPU
        uses: mamba-org/setup-micromamba@v2
        with:
          environment-file: .binder/environment.yml
          environment-name: cocolib
      - run: python -m pip install --editable .
      - run: cocolib build --repository "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
      - uses: actions/upload-pages-artifact@v5
        with:
          path: _build/html
      - uses: actions/upload-artifact@v4
        with:
          name: chapters
          path: _build/html/book/chapters.zip

  colab:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: chapters
      - name: Replace the branch by the readers' notebooks
        env:
          TOKEN: ${{ github.token }}
        run: |
          unzip -q chapters.zip
          cd chapters
          git init --quiet --initial-branch colab
          git add --all
          git config user.name "github-actions[bot]"
          git config user.email "github-actions[bot]@users.noreply.github.com"
          git commit --quiet --message "Publish the notebooks of $GITHUB_SHA"
          git push --force "https://x-access-token:$TOKEN@github.com/$GITHUB_REPOSITORY" colab

  deploy:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - id: deployment
        uses: actions/deploy-pages@v5
