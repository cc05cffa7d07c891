//! Where releases come from: files, charts, Kustomize folders, git revisions and clusters.

mod cluster;
mod dependencies;
mod git;
mod locations;
mod tools;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use narthex_syntax::json::name;
use narthex_syntax::manifest::File;
use narthex_upgrade::contents::{CRD, Release, WORKLOADS};
use serde_json::Value;

pub use self::cluster::Cluster;
pub use self::locations::Lines;
use self::locations::Locations;
pub use self::tools::Helm;
use crate::cli::files;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

#[derive(Clone)]
pub enum Source {
    Path(PathBuf),
    /// A chart in a repository or registry, as `REFERENCE` or `REFERENCE@VERSION`.
    Chart(String),
    /// `REVISION:PATH`.
    Git(String),
    /// A context of the kubeconfig, or its current one.
    Cluster(Option<String>),
}

impl From<&str> for Source {
    fn from(text: &str) -> Self {
        match text.split_once(':') {
            Some(("git", object)) => Self::Git(object.into()),
            Some(("helm", chart)) => Self::Chart(chart.into()),
            Some(("oci", _)) => Self::Chart(text.into()),
            Some(("cluster", context)) => Self::Cluster(Some(context.to_owned()).filter(|name| !name.is_empty())),
            _ => Self::Path(text.into()),
        }
    }
}

/// The settings for reading one side of the comparison.
pub struct Reader<'a> {
    pub helm: Helm<'a>,
    pub repository: &'a Path,
    pub kubeconfig: Option<&'a Path>,
    /// Finding an object's line costs a second pass over its document.
    pub needs_lines: bool,
}

impl Reader<'_> {
    pub fn read(&self, source: &Source, notes: &mut Vec<String>) -> Result<Release> {
        let release = match source {
            Source::Path(path) => self.path(path)?,
            Source::Chart(chart) => generated(format!("helm:{chart}"), self.helm.template_remote(chart)?)?,
            Source::Git(object) => {
                let checkout = git::check_out(self.repository, object)?;
                let mut release = self.path(&checkout.path)?;
                for location in release.locations.values_mut() {
                    let file = Path::new(&location.file);
                    location.file = file.strip_prefix(checkout.root.path()).unwrap_or(file).display().to_string();
                }
                Release { label: format!("git:{object}"), ..release }
            }
            Source::Cluster(context) => return Cluster::connect(self.kubeconfig, context.as_deref())?.release(notes),
        };
        checked(release)
    }

    /// The releases that a cluster is compared with: several, if this is a folder of which two entries are operators.
    pub fn candidates(&self, source: &Source, notes: &mut Vec<String>) -> Result<Vec<Release>> {
        if let Source::Path(folder) = source
            && folder.is_dir()
            && !is_chart(folder)
            && kustomization(folder).is_none()
        {
            let mut entries = std::fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
            entries.retain(|path| {
                let is_hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
                let is_readable = path
                    .extension()
                    .is_some_and(|end| ["yaml", "yml", "json", "tgz"].iter().any(|known| end == *known));
                !is_hidden && (path.is_dir() || is_readable)
            });
            entries.sort();
            let mut releases = entries.iter().map(|path| self.path(path)).collect::<Result<Vec<_>>>()?;
            let is_operator = |(path, release): (&PathBuf, &Release)| {
                !release.of(&[CRD]).is_empty() && (path.is_dir() || !release.of(&WORKLOADS).is_empty())
            };
            if entries.iter().zip(&releases).filter(|entry| is_operator(*entry)).count() > 1
                || entries.iter().any(|path| is_chart(path))
            {
                releases.retain(|release| !release.objects.is_empty());
                return releases.into_iter().map(checked).collect();
            }
        }
        Ok(vec![self.read(source, notes)?])
    }

    fn path(&self, path: &Path) -> Result<Release> {
        let label = path.display().to_string();
        if is_chart(path) {
            return self.chart(label, path);
        }
        if let Some(file) = kustomization(path) {
            return self.built(label, path, &file);
        }
        let (mut objects, mut locations) = (Vec::new(), Locations::default());
        files::visit(&[path.into()], |manifest| {
            if self.needs_lines {
                locations.add(&manifest);
            }
            objects.push(manifest.object);
        })?;
        Ok(Release { locations: locations.by_name, ..Release::new(label, objects) })
    }

    fn chart(&self, label: String, path: &Path) -> Result<Release> {
        let completed = dependencies::complete(path)?;
        let output = self.helm.template(completed.as_ref().map_or(path, |copy| &copy.chart))?;
        let file = File::from_bytes(format!("the manifests of {label}"), output)?;
        let (mut objects, mut locations) = (Vec::new(), Locations::default());
        for manifest in file.manifests() {
            let manifest = manifest?;
            if self.needs_lines {
                locations.add(&manifest);
            }
            objects.push(manifest.object);
        }
        Ok(Release { locations: locations.in_chart(path, &file.text), ..Release::new(label, objects) })
    }

    /// An object is located in a file of the folder that has its name, or else at the kustomization.
    fn built(&self, label: String, folder: &Path, kustomization: &Path) -> Result<Release> {
        let mut release = generated(label, tools::kustomize(folder)?)?;
        if self.needs_lines {
            let mut written = Locations::default();
            for file in files::expand(&[folder.into()])? {
                // A patch or a generator's input need not be a manifest.
                files::visit(&[file], |manifest| written.add(&manifest)).ok();
            }
            let locate = |object: &Value| {
                let location = written.by_name.get(name(object)).cloned();
                (name(object).to_owned(), location.unwrap_or_else(|| locations::top_of(kustomization)))
            };
            release.locations = release.objects.iter().map(locate).collect();
        }
        Ok(release)
    }
}

fn is_chart(path: &Path) -> bool {
    path.join("Chart.yaml").is_file() || path.extension().is_some_and(|extension| extension == "tgz")
}

fn kustomization(folder: &Path) -> Option<PathBuf> {
    KUSTOMIZATIONS.iter().map(|name| folder.join(name)).find(|file| file.is_file())
}

fn generated(label: String, output: Vec<u8>) -> Result<Release> {
    let objects = printed(&label, output)?;
    Ok(Release::new(label, objects))
}

fn printed(label: &str, output: Vec<u8>) -> Result<Vec<Value>> {
    let file = File::from_bytes(format!("the manifests of {label}"), output)?;
    file.manifests().map(|manifest| Ok(manifest?.object)).collect()
}

/// The objects that applying a source would send. A chart is not taken, since that needs its release's name and values.
pub fn manifests(source: &str) -> Result<Vec<Value>> {
    let of_path = |path: &Path| {
        if is_chart(path) {
            return Err(format!("{source} is a chart; pipe `helm template` with your values into -f -").into());
        }
        if kustomization(path).is_some() {
            return printed(source, tools::kustomize(path)?);
        }
        let mut objects = Vec::new();
        files::visit(&[path.into()], |manifest| objects.push(manifest.object))?;
        Ok(objects)
    };
    match Source::from(source) {
        Source::Path(path) => of_path(&path),
        Source::Git(object) => of_path(&git::check_out(Path::new("."), &object)?.path),
        Source::Chart(_) | Source::Cluster(_) => {
            Err(format!("{source} is not a file, a folder or git:REVISION:PATH; pipe its manifests into -f -").into())
        }
    }
}

/// A wrong path must not pass for a release in which nothing breaks.
fn checked(mut release: Release) -> Result<Release> {
    if release.objects.is_empty() {
        return Err(format!("{} holds no Kubernetes objects", release.label).into());
    }
    let mut seen = HashMap::new();
    let mut conflict = None;
    release.objects.retain(|object| {
        let first =
            (object["kind"] == CRD).then(|| seen.insert(name(object).to_owned(), object["spec"].clone())).flatten();
        if first.as_ref().is_some_and(|spec| *spec != object["spec"]) {
            conflict = Some(name(object).to_owned());
        }
        first.is_none()
    });
    match conflict {
        Some(crd) => {
            Err(format!("{} defines the CRD {crd} in two ways; name the folder of one release", release.label).into())
        }
        None => Ok(release),
    }
}
