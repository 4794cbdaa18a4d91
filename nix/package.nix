# The `hemi` command.
{ pkgs, src }:
let
  manifest = builtins.fromTOML (builtins.readFile ../Cargo.toml);
in
pkgs.rustPlatform.buildRustPackage {
  pname = "hemi";
  inherit (manifest.workspace.package) version;
  inherit src;
  cargoLock.lockFile = ../Cargo.lock;
  cargoBuildFlags = [ "--package=hemi" ];
  # The tests need emulators and cross compilers, so they are checks of their own.
  doCheck = false;
  meta = {
    inherit (manifest.package) description;
    license = with pkgs.lib.licenses; [ mit asl20 ];
    mainProgram = "hemi";
  };
}
