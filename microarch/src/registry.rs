//! The models that come with hemi.

use std::sync::OnceLock;

use crate::{Arch, Model};

macro_rules! model_files {
    ($($name:literal,)*) => {
        &[$(($name, include_str!(concat!("../models/", $name, ".toml"))),)*]
    };
}

const FILES: &[(&str, &str)] = model_files!["x86-64", "znver3",];

impl Model {
    /// The names of the built-in models.
    pub fn names() -> impl Iterator<Item = &'static str> {
        FILES.iter().map(|&(name, _)| name)
    }

    /// The built-in model with this name.
    pub fn named(name: &str) -> Option<Model> {
        static PARSED: [OnceLock<Model>; FILES.len()] = [const { OnceLock::new() }; FILES.len()];
        let index = Model::names().position(|known| known == name)?;
        let parse = || Model::parse(name, FILES[index].1).expect("the built-in models are valid");
        Some(PARSED[index].get_or_init(parse).clone())
    }

    /// The model that assumes nothing beyond an architecture's baseline.
    pub fn generic(arch: Arch) -> Model {
        let mut model = Model::named("x86-64").expect("every architecture has a generic model");
        model.arch = arch;
        model
    }
}
