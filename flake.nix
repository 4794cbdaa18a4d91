{
  description = "hemi, a retargetable SSA compiler back end";

  inputs.nixpkgs.url = "github:NixOS/nixpkgs";
  # Override this with a flake that has `packages.SYSTEM.sw-sysemu` to add the ET-SOC's check.
  inputs.sw-sysemu.follows = "nixpkgs";

  outputs =
    { self, nixpkgs, sw-sysemu }:
    let
      forEachSystem =
        make:
        nixpkgs.lib.genAttrs [ "x86_64-linux" "aarch64-linux" ] (
          system:
          let
            pkgs = nixpkgs.legacyPackages.${system};
          in
          make {
            inherit pkgs;
            hemi = import ./nix/package.nix {
              inherit pkgs;
              src = self;
            };
            tools = import ./nix/tools.nix { inherit pkgs; };
            simulator = sw-sysemu.packages.${system}.sw-sysemu or null;
          }
        );
    in
    {
      packages = forEachSystem ({ hemi, ... }: { default = hemi; });
      devShells = forEachSystem (parts: { default = import ./nix/shell.nix parts; });
      checks = forEachSystem (import ./nix/checks.nix);
    };
}
