//! Builds real projects from Debian's sources with `tenonc cc`, and runs their own tests.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::{cache, packages, process, workspace};

const CMAKE: &str = "cmake -B build -DCMAKE_BUILD_TYPE=RelWithDebInfo -DENABLE_CUSTOM_COMPILER_FLAGS=Off
    cmake --build build
    ctest --test-dir build --output-on-failure --no-tests=error";

/// Each source package, with the script that builds and tests it.
const PROJECTS: [(&str, &str); 4] = [
    ("cjson", CMAKE),
    ("tinyxml2", CMAKE),
    ("xxhash", "make -j2 CC=\"ccache $CC\" check"),
    ("libyaml", "autoreconf -i; ./configure; make -j2 check"),
];

#[derive(clap::Args)]
pub struct Options {
    /// The source packages to build [default: all]
    #[arg(value_parser = PROJECTS.map(|project| project.0))]
    names: Vec<String>,
    /// The compiler to test [default: a fresh build with the `quick` profile]
    #[arg(long, value_name = "PATH")]
    tenonc: Option<PathBuf>,
}

pub fn run(options: &Options) -> Result<()> {
    packages::install(&[packages::TOOLS, &["autoconf", "automake", "libtool", "xz-utils"]].concat())?;
    let tenonc = workspace::tenonc(options.tenonc.as_deref(), "quick")?;
    for (name, script) in PROJECTS {
        if !options.names.is_empty() && !options.names.iter().any(|wanted| wanted == name) {
            continue;
        }
        let sources = cache::entry(&format!("sources/debian-{name}"), |folder| download(name, folder))?;
        let archives = workspace::find(&sources, "*.orig.tar.?z")?;
        let scratch = tempfile::tempdir()?;
        let mut tar = Command::new("tar");
        tar.arg("xf").arg(archives.first().with_context(|| format!("{name} has no original archive"))?);
        process::output(tar.arg("--strip-components=1").current_dir(&scratch))?;

        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(&scratch).env("CCACHE_DIR", scratch.path().join("ccache"));
        shell.env("CC", format!("{} cc", tenonc.display())).env("CXX", format!("{} c++", tenonc.display()));
        process::show(&mut shell)?;
        println!("{name}: its tests pass");
    }
    Ok(())
}

/// Fetches from the mirror that the machine has its packages from, and leaves apt's own lists alone.
fn download(package: &str, folder: &Path) -> Result<()> {
    let lists = cache::entry("sources/debian-lists", |lists| {
        let mut query = Command::new("apt-get");
        query.args(["indextargets", "--format=deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)"]);
        let mirrors = process::output(query.args(["Origin: Debian", "Identifier: Packages", "Component: main"]))?;
        ensure!(!mirrors.is_empty(), "apt knows no mirror of Debian; run `apt-get update`");
        fs::create_dir_all(lists.join("state/partial"))?;
        fs::write(lists.join("sources.list"), mirrors)?;
        process::output(apt_get(lists).arg("update")).map(drop)
    })?;
    fs::create_dir(folder)?;
    process::output(apt_get(&lists).args(["source", "--download-only", package]).current_dir(folder)).map(drop)
}

fn apt_get(lists: &Path) -> Command {
    let mut command = Command::new("apt-get");
    for (option, name) in [
        ("Etc::sourcelist", "sources.list"),
        ("Etc::sourceparts", "none"),
        ("State::lists", "state"),
        ("Cache", "state"),
    ] {
        command.arg("-o").arg(format!("Dir::{option}={}", lists.join(name).display()));
    }
    command
}
