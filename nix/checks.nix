# The checks of `nix flake check`: the linters, and each target's code against the interpreter.
{ pkgs, hemi, tools, simulator }:
let
  # Runs commands in the sources, with the package's toolchain and crates.
  check =
    name: inputs: commands:
    hemi.overrideAttrs (old: {
      pname = "hemi-check-${name}";
      nativeBuildInputs = old.nativeBuildInputs or [ ] ++ inputs;
      buildPhase = commands;
      installPhase = "touch $out";
    });

  # `rows` picks targets from tests/foreign/mod.rs, and `options` one for the file tests.
  differential =
    name: inputs: rows: options:
    check name inputs ''
      HEMI_TARGETS='${rows}' cargo test --offline --test random other_targets
      cargo run --offline -- test ${options} tests/files
    '';
in
{
  package = hemi;
  lint = check "lint" tools.lint ''
    cargo fmt --all --check
    cargo clippy --offline --workspace --all-targets -- -D warnings
    shellcheck .ci/run scripts/*
  '';
  host = check "host" [ ] ''
    cargo test --offline --test random -- keep_their_results on_this_machine
  '';
  aarch64 = differential "aarch64" tools.aarch64 "aarch64-linux-gnu" "--target aarch64-linux-gnu";
  riscv64 = differential "riscv64" tools.riscv64 "riscv64-linux-gnu" "--target riscv64-linux-gnu";
  wasm32 = differential "wasm32" tools.node "wasm32-wasip1 generic" "--target wasm32-wasip1";
  js = differential "js" tools.node "js generic" "--target js";
}
// pkgs.lib.optionalAttrs (simulator != null) {
  et-soc = differential "et-soc" (tools.riscv64 ++ [ simulator ]) "et-soc" "--target riscv64-unknown-none-elf --cpu et-soc";
}
