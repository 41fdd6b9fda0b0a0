//! What a study ends with: the scaling table, and one profile for each size.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use popmeter_cube::algebra::Differences;
use popmeter_cube::storable;
use popmeter_pop::Profile;
use popmeter_pop::scaling::{ScalingRun, label};

use crate::algebra::combine;
use crate::common::atomic_file::{self, DEFAULT_MODE, Overwrite};
use crate::common::error::CommandError;
use crate::common::input::runs;
use crate::common::scaling_table::TableFormat;
use crate::common::study::directory::{StudyDirectory, cannot_write};
use crate::common::terminal::say;

/// The profiles of one size: for each configuration, those of its repeats.
type ProfilesOfSize = BTreeMap<usize, Vec<PathBuf>>;
/// [`combine::mean`] or [`combine::merge`].
type CombineOperation = fn(&[PathBuf], &Path, Overwrite<'_>) -> Result<combine::WrittenProfile, CommandError>;

/// Refuses profiles that are not of one program on the same ranks and threads.
fn check_structure(files: &[PathBuf]) -> Result<(), CommandError> {
    let open = |file: &PathBuf| Profile::open(file).map_err(|error| runs::unusable(file, &error));
    let first = open(&files[0])?;
    for file in &files[1..] {
        let other = open(file)?;
        let all = Differences::between(first.anchor(), other.anchor());
        if !all.is_match() {
            let spoiling = Differences { programs: all.programs, locations: all.locations, ..Differences::default() };
            let how = spoiling.describe(first.anchor(), other.anchor()).join("; ");
            return Err(CommandError::new(1, format!("{:?} and {file:?} do not match: {how}.", files[0])));
        }
    }
    Ok(())
}

/// Makes `file` from `inputs`. It follows from the runs alone, so it may replace the file from an earlier end of the
/// study.
fn combine(operation: CombineOperation, inputs: &[PathBuf], file: &Path) -> Result<(), CommandError> {
    let unwritable = |error| cannot_write(file, error);
    fs::create_dir_all(file.parent().expect("it is in the study's directory")).map_err(unwritable)?;
    check_structure(inputs)?;
    if let [only] = inputs {
        let copy = |copy: &mut File| {
            let mut original = File::open(only)?;
            io::copy(&mut original, copy)?;
            copy.set_permissions(original.metadata()?.permissions())
        };
        return atomic_file::write(file, DEFAULT_MODE, Overwrite::Always, |error| error, copy).map_err(unwritable);
    }
    for remark in operation(inputs, file, Overwrite::Always)?.remarks {
        say(&format!("{file:?}: {remark}"));
    }
    Ok(())
}

/// Writes the profile of one size: the mean of each configuration's repeats, merged over the configurations.
fn write_size(study: &StudyDirectory, label: &str, size: &ProfilesOfSize) -> Result<(), CommandError> {
    let file = study.directory.join(format!("{label}.cubex"));
    // The old file goes first, so that it cannot pass for the result if the new one cannot be made.
    fs::remove_file(&file).ok();
    if let [repeats] = Vec::from_iter(size.values())[..] {
        return combine(combine::mean, repeats, &file);
    }
    let mut means = Vec::new();
    // If several profiles have a metric, `merge` takes it from the first. A study is to take it from the last
    // configuration, so the order is reversed.
    for (configuration, repeats) in size.iter().rev() {
        let mean = study.directory.join(format!("means/{label}_c{}.cubex", configuration + 1));
        means.push(match &repeats[..] {
            [only] => only.clone(),
            _ => combine(combine::mean, repeats, &mean).map(|()| mean)?,
        });
    }
    combine(combine::merge, &means, &file)
}

/// Writes the profiles and the tables of all finished runs, and prints the table.
pub fn finish(study: &StudyDirectory, format: TableFormat) -> Result<(), CommandError> {
    let mut runs = Vec::new();
    let mut sizes = BTreeMap::<_, ProfilesOfSize>::new();
    for (path, configuration) in study.finished()? {
        let report = runs::read(&path)?;
        let size = sizes.entry((report.locations, label(&report))).or_default();
        size.entry(configuration).or_default().push(Profile::locate(&path));
        runs.push(ScalingRun { name: path.display().to_string(), configuration, report });
    }
    let mut written = Vec::new();
    let mut lacking = Vec::new();
    for ((_, label), size) in &sizes {
        match write_size(study, label, size) {
            Ok(()) => written.push(format!("{label}.cubex")),
            Err(error) => lacking.push(format!("there is no {label}.cubex: {}", error.message)),
        }
    }
    let table = study.plan.table.table(&runs)?;
    for (name, text) in [("scaling.md", table.markdown()), ("scaling.csv", table.csv()), ("scaling.json", table.json())]
    {
        study.write(name, &text)?;
        written.push(name.to_owned());
    }
    say(&format!("{:?} now has {}.", study.directory, written.join(", ")));
    format.print(&table)?;
    if lacking.is_empty() { Ok(()) } else { Err(CommandError::new(1, storable(&lacking.join(" And ")))) }
}
