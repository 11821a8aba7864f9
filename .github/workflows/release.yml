# On a tag such as v0.1.0: builds an archive, a wheel and an npm package for each system, drafts a release,
# and publishes the image. Each step skips or replaces what is there, so a run that failed can be run again.
# docs/testing.md says how to set up PyPI and npm.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - {runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu}
          - {runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu}
          - {runner: macos-15, target: aarch64-apple-darwin}
          - {runner: macos-15-intel, target: x86_64-apple-darwin}
          - {runner: windows-2025, target: x86_64-pc-windows-msvc}
    runs-on: ${{ matrix.runner }}
    defaults:
      run:
        shell: bash
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          args: --release --strip --out wheels
          manylinux: 2_28
      - name: Try the wheel
        run: |
          pip install --no-index --find-links wheels mcpblame
          test "$(mcpblame --version)" = "mcpblame ${GITHUB_REF_NAME#v}"
          mcpblame demo
      - name: Pack the same executable
        run: |
          name=mcpblame-$GITHUB_REF_NAME-$TARGET
          mkdir -p archives "$name/completions"
          mcpblame copy "$name"
          cp README.md LICENSE-APACHE LICENSE-MIT "$name"
          mcpblame man > "$name/mcpblame.1"
          for shell in bash fish powershell zsh; do
            mcpblame completions "$shell" > "$name/completions/$shell"
          done
          tar czf "archives/$name.tar.gz" "$name"
          executable=$name/mcpblame
          [[ $TARGET == *windows* ]] && executable+=.exe
          python scripts/npm_pack.py natives "$TARGET" "$executable"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: |
            archives
            natives
            wheels
          overwrite: true

  publish:
    needs: build
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      contents: write
      id-token: write
      packages: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: "24"
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          (cd archives && sha256sum ./*.tar.gz > SHA256SUMS)
          gh release view "$GITHUB_REF_NAME" >/dev/null || gh release create "$GITHUB_REF_NAME" --draft --generate-notes
          gh release upload "$GITHUB_REF_NAME" --clobber archives/*
      - uses: pypa/gh-action-pypi-publish@release/v1
        with:
          packages-dir: wheels
          skip-existing: true
      - name: Publish to npm, the launcher last
        env:
          NPM_TOKEN: ${{ secrets.NPM_TOKEN }} # only until the packages exist, and can trust this workflow
        run: |
          python3 scripts/npm_pack.py launcher
          scripts/npm-publish natives/*.tgz launcher/*.tgz
      - name: Publish the image
        env:
          TOKEN: ${{ github.token }}
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker build --tag "$image" .
          docker run --rm --read-only "$image" --version
          docker push "$image"
