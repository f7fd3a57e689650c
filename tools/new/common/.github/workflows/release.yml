name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    outputs:
      tensorflow: ${{ steps.manifest.outputs.tensorflow }}
    steps:
      - uses: actions/checkout@v7
      - run: tools/bazel test //...
      - run: tools/bazel run //tools/release -- --out dist
      - name: Check that the tag is the wheels' version
        run: ls "dist/my_project-${GITHUB_REF_NAME#v}-"*.whl
      - id: manifest
        run: echo "tensorflow=$(jq -c .tensorflow dist/manifest.json)" >>"$GITHUB_OUTPUT"
      - uses: actions/upload-artifact@v7
        with:
          name: dist
          path: dist

  # The wheels, on real CPUs of both architectures and in each TensorFlow release.
  test:
    needs: build
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
        tensorflow: ${{ fromJSON(needs.build.outputs.tensorflow) }}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - uses: actions/download-artifact@v8
        with:
          name: dist
          path: dist
      - run: pip install pytest "tensorflow==${{ matrix.tensorflow }}.*" dist/*_"$(uname -m)".whl
      - run: python -m pytest tests/my_project_test.py

  attach:
    needs: test
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: dist
          path: dist
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
