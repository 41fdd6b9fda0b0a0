//! What a study ends with: the scaling table, and one profile for each size.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use popmeter_cube::algebra::Differences;
use popmeter_cube::storable;
use popmeter_pop::Profile;
use popmeter_pop::scaling::{Run, label};

use super::archive::{Archive, cannot_write};
use crate::profiles::combine;
use crate::{Failure, say, scaling};

/// The profiles of one size, by configuration.
type Size = BTreeMap<usize, Vec<PathBuf>>;
type Combine = fn(&[PathBuf], &Path) -> Result<combine::Written, Failure>;

/// Refuses profiles that are not of one program on the same ranks and threads.
fn check_structure(files: &[PathBuf]) -> Result<(), Failure> {
    let open = |file: &PathBuf| Profile::open(file).map_err(|error| scaling::unusable(file, &error));
    let first = open(&files[0])?;
    for file in &files[1..] {
        let other = open(file)?;
        let all = Differences::between(first.anchor(), other.anchor());
        if !all.is_match() {
            let spoiling = Differences { programs: all.programs, locations: all.locations, ..Differences::default() };
            let how = spoiling.describe(first.anchor(), other.anchor()).join("; ");
            return Err(Failure::new(1, format!("{:?} and {file:?} do not match: {how}.", files[0])));
        }
    }
    Ok(())
}

/// `file` follows from the runs, so it replaces that of an earlier end of the study.
fn combine(operation: Combine, inputs: &[PathBuf], file: &Path) -> Result<(), Failure> {
    let (partial, unwritable) = (file.with_extension("part"), |error| cannot_write(file, error));
    fs::create_dir_all(file.parent().expect("it is in the study's directory")).map_err(unwritable)?;
    fs::remove_file(&partial).ok();
    check_structure(inputs)?;
    match inputs {
        [only] => _ = fs::copy(only, &partial).map_err(unwritable)?,
        _ => operation(inputs, &partial)?.remarks.iter().for_each(|remark| say(&format!("{file:?}: {remark}"))),
    }
    fs::rename(&partial, file).map_err(unwritable)
}

fn write_size(archive: &Archive, label: &str, size: &Size) -> Result<(), Failure> {
    let file = archive.directory.join(format!("{label}.cubex"));
    // If it cannot be made anew, the old one must not pass for the result.
    fs::remove_file(&file).ok();
    if let [repeats] = Vec::from_iter(size.values())[..] {
        return combine(combine::mean, repeats, &file);
    }
    let mut means = Vec::new();
    // Of two that have a metric, a merger takes the first, and a study the last.
    for (configuration, repeats) in size.iter().rev() {
        let mean = archive.directory.join(format!("means/{label}_c{}.cubex", configuration + 1));
        means.push(match &repeats[..] {
            [only] => only.clone(),
            _ => combine(combine::mean, repeats, &mean).map(|()| mean)?,
        });
    }
    combine(combine::merge, &means, &file)
}

pub fn finish(archive: &Archive, form: scaling::Form) -> Result<(), Failure> {
    let (mut runs, mut sizes) = (Vec::new(), BTreeMap::<_, Size>::new());
    for (path, configuration) in archive.finished()? {
        let report = scaling::read(&path)?;
        let size = sizes.entry((report.locations, label(&report))).or_default();
        size.entry(configuration).or_default().push(Profile::locate(&path));
        runs.push(Run { name: path.display().to_string(), configuration, report });
    }
    let (mut written, mut lacking) = (Vec::new(), Vec::new());
    for ((_, label), size) in &sizes {
        match write_size(archive, label, size) {
            Ok(()) => written.push(format!("{label}.cubex")),
            Err(failure) => lacking.push(format!("there is no {label}.cubex: {}", failure.message)),
        }
    }
    let table = archive.plan.table.table(&runs)?;
    for (name, text) in [("scaling.md", table.markdown()), ("scaling.csv", table.csv()), ("scaling.json", table.json())]
    {
        archive.write(name, &text)?;
        written.push(name.to_owned());
    }
    say(&format!("{:?} now has {}.", archive.directory, written.join(", ")));
    form.print(&table)?;
    if lacking.is_empty() { Ok(()) } else { Err(Failure::new(1, storable(&lacking.join(" And ")))) }
}

/// If `directory` is a study's, a sentence on the profiles to give in its place, with a space before it.
pub fn profiles_in(directory: &Path) -> Option<String> {
    Archive::open(directory).ok()??;
    let size = |file: PathBuf| {
        let (ranks, threads) = file.file_name()?.to_str()?.strip_suffix(".cubex")?.split_once(['x', 'r'])?;
        Some(((ranks.parse::<u64>().ok()?, threads.parse::<u64>().ok()), format!("{file:?}")))
    };
    let mut files: Vec<_> = fs::read_dir(directory).ok()?.flatten().filter_map(|entry| size(entry.path())).collect();
    files.sort();
    let which = match Vec::from_iter(files.into_iter().map(|(_, file)| file)).join(", ") {
        none if none.is_empty() => format!("one of the runs in {:?}", directory.join("runs")),
        files => format!("the profile of one size ({files})"),
    };
    Some(format!(" It is a study: give {which}, or compare the sizes with popmeter scaling."))
}
