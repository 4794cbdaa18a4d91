# What links and runs each target's code, and the linters.
{ pkgs }:
let
  # hemi calls a cross compiler's programs by Debian's names.
  cross =
    arch: set:
    let
      cc = pkgs.pkgsCross.${set}.stdenv.cc;
      alias =
        tool: from:
        pkgs.writeShellScriptBin "${arch}-linux-gnu-${tool}" ''exec ${from}/bin/${cc.targetPrefix}${tool} "$@"'';
    in
    [
      (alias "gcc" cc)
      (alias "objcopy" cc.bintools.bintools)
      pkgs.qemu-user
    ];
in
{
  aarch64 = cross "aarch64" "aarch64-multiplatform";
  riscv64 = cross "riscv64" "riscv64";
  node = [ pkgs.nodejs ];
  lint = [
    pkgs.clippy
    pkgs.rustfmt
    pkgs.shellcheck
  ];
}
