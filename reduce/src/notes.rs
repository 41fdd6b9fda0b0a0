//! What the reader must know about how a profile was measured, in words. Notes are stored with the profile.

use popmeter_pop::units::count;
use popmeter_profile::{MAX_DEPTH, MAX_REPEATS};

use crate::Scope;
use crate::definitions::Definitions;

const NAMED_RANKS: usize = 8;

pub fn notes(job: &Definitions, scope: Scope) -> Vec<String> {
    let mut notes = Vec::new();
    if let Some(first) = job.missing.first() {
        let ranks: Vec<_> = job.missing.iter().take(NAMED_RANKS).map(|failure| failure.rank.to_string()).collect();
        let more = if job.missing.len() > NAMED_RANKS { ", ..." } else { "" };
        notes.push(format!(
            "Measurement failed on {} ({}{more}), so the profile holds only the others and gives no efficiencies. \
             The cause on {first}.",
            count(job.missing.len() as u64, "rank"),
            ranks.join(", "),
        ));
    }
    if scope == Scope::Fragment {
        notes.push(
            "The program uses MPI sessions without MPI_Init, so each process writes a profile of its own, and there \
             are no efficiencies."
                .to_owned(),
        );
    }
    notes.extend(
        job.unmeasured_threads
            .iter()
            .map(|why| format!("OpenMP was not measured, so only MPI's efficiencies are given: {why}.")),
    );
    let size = job.ranks.len() + job.missing.len();
    notes.extend(job.notes.iter().map(|(note, &ranks)| match ranks as usize == size {
        true => note.clone(),
        false => format!("On {ranks} of {size} ranks: {note}"),
    }));

    let mut about_calls =
        |calls: u64, what: &str| notes.extend((calls > 0).then(|| format!("{} {what}", count(calls, "call"))));
    about_calls(
        job.marked.unknown_callers,
        "had a stack that was too deep or lacked unwind information; see [unknown callers]. Totals are kept.",
    );
    about_calls(
        job.marked.omitted_frames,
        &format!("had a path of over {MAX_DEPTH} frames, whose middle is now [omitted frames]. Totals are kept."),
    );
    about_calls(
        job.marked.pooled,
        "found the call tree full and went to [other call paths]. Totals are kept; POPMETER_PATH_MEMORY gives more room.",
    );
    about_calls(job.abandoned_calls, "ended in a jump, such as longjmp. The time up to the next call counts as MPI.");
    if job.tree.overflowed {
        notes.push(
            "The ranks' call trees are too large together; some went to [other call paths]. Totals are kept.".into(),
        );
    }
    if job.folded_recursion {
        notes.push(format!(
            "Recursion deeper than {MAX_REPEATS} levels is folded into the last level. Totals are kept."
        ));
    }
    notes.extend(job.checked_paths.map(|checked| {
        format!("Checked {} against a fresh unwind: {} differed.", count(checked, "cached call path"), job.wrong_paths)
    }));
    notes
}
