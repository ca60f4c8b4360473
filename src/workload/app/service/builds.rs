//! Builds a service once for each configuration, and checks that different compiler settings give
//! different files.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hasher};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use crate::workload::ProcessConfig;
use crate::workload::app::support::tree;

/// What a build can depend on. Configurations that agree on it share the build.
#[derive(PartialEq)]
struct Recipe {
    compiler: [Option<String>; 2],
    env: BTreeMap<String, String>,
}

impl Recipe {
    fn of(process: &ProcessConfig) -> Self {
        Self {
            compiler: [process.cc.clone(), process.cflags.clone()],
            env: process.launcher.env.clone(),
        }
    }
}

struct Built {
    recipe: Recipe,
    folder: PathBuf,
    digest: u64,
}

#[derive(Default)]
pub struct Builds(Vec<Built>);

impl Builds {
    pub fn folder(&self, process: &ProcessConfig) -> Option<&Path> {
        let recipe = Recipe::of(process);
        self.0.iter().find(|built| built.recipe == recipe).map(|built| built.folder.as_path())
    }

    /// Calls `build` to fill a new folder inside `parent`, unless `process` already has a build.
    pub fn ensure(
        &mut self,
        process: &ProcessConfig,
        parent: &Path,
        build: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<()> {
        if self.folder(process).is_some() {
            return Ok(());
        }
        // The names all have the same length, since the size of the environment moves a program's
        // stack.
        let folder = parent.join(format!("build-{:03}", self.0.len()));
        tree::remove(&folder)?;
        fs::create_dir(&folder)?;
        build(&folder)?;
        let (recipe, digest) = (Recipe::of(process), digest(&folder)?);
        if self.0.iter().any(|b| b.digest == digest && b.recipe.compiler != recipe.compiler) {
            bail!(
                "`build` made the same files as for a configuration with another `cc` or \
                 `cflags`, so there is nothing to compare: does it use $CC and $CFLAGS?"
            );
        }
        self.0.push(Built { recipe, folder, digest });
        Ok(())
    }
}

fn digest(folder: &Path) -> Result<u64> {
    let entries = tree::list(folder)?;
    ensure!(
        !entries.is_empty(),
        "`build` left $SPECTAX_BUILD empty: build there, or each configuration overwrites the last"
    );
    let mut hasher = DefaultHasher::new();
    for (path, _) in entries.iter().filter(|(_, meta)| meta.is_file()) {
        let mut file = BufReader::new(File::open(path)?);
        while let bytes @ [_, ..] = file.fill_buf()? {
            hasher.write(bytes);
            let length = bytes.len();
            file.consume(length);
        }
    }
    Ok(hasher.finish())
}
