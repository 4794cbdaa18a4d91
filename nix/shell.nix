# The shell of `nix develop`.
{ pkgs, hemi, tools, simulator }:
pkgs.mkShell {
  inputsFrom = [ hemi ];
  packages = builtins.concatLists (builtins.attrValues tools) ++ pkgs.lib.optional (simulator != null) simulator;
}
