//! What the reader must know about how a profile was measured, in words. Notes are stored with the profile.

use std::collections::BTreeMap;

use popmeter_pop::units::{count, percent, seconds};
use popmeter_recording::{MAX_DEPTH, MAX_REPEATS};

use crate::definitions::Definitions;
use crate::replaying::Replayed;
use crate::{Ending, Scope};

fn first_few(mut names: impl Iterator<Item = String>) -> String {
    const NAMED: usize = 8;
    let first: Vec<_> = names.by_ref().take(NAMED).collect();
    first.join(", ") + if names.next().is_some() { ", ..." } else { "" }
}

/// Texts with the number of ranks that made each.
pub fn of_ranks<'a>(job: &Definitions, texts: &'a BTreeMap<String, u32>) -> impl Iterator<Item = String> + use<'a> {
    let size = job.ranks.len() + job.missing.len();
    texts.iter().map(
        move |(text, &ranks)| {
            if ranks as usize == size { text.clone() } else { format!("On {ranks} of {size} ranks: {text}") }
        },
    )
}

pub fn notes(job: &Definitions, scope: Scope) -> Vec<String> {
    let mut notes = Vec::new();
    if let Some(first) = job.missing.first() {
        notes.push(format!(
            "There is no measurement from {} ({}), so the profile holds only the others and gives no efficiencies. \
             The cause on {first}.",
            count(job.missing.len() as u64, "rank"),
            first_few(job.missing.iter().map(|failure| failure.rank.to_string())),
        ));
    }
    if !job.endings.is_empty() {
        notes.push(about_endings(job));
        notes.extend(job.whereabouts.notes());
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
    notes.extend(of_ranks(job, &job.notes));
    if job.has_unsampled_threads {
        notes.push("Some threads were not sampled: they block SIGURG, or got no timer. Their computation is placed only roughly.".into());
    }
    notes.extend((job.repaired_regions > 0).then(|| {
        format!(
            "{} did not begin and end in order within one parallel region or task (a stop counts as one). Each that \
             was open ends with the one around it.",
            count(job.repaired_regions, "region")
        )
    }));
    let left_out = &job.terms.events.left_out;
    notes.extend((!left_out.is_empty()).then(|| {
        format!("Left out, as some rank has no counts for them: {}. Ask for events that all hosts have, and for fewer at once.", left_out.join(", "))
    }));
    notes.extend(
        (job.has_io == [true, false])
            .then(|| "POPMETER_IO is off on some ranks. Their file I/O counts as useful.".into()),
    );
    notes.extend((!job.muted.is_empty()).then(|| {
        format!(
            "Muted {} that turned out tiny and very frequent ({}). These have no visits, and get their time from samples.",
            count(job.muted.len() as u64, "instrumented function"),
            first_few(job.muted.iter().cloned()),
        )
    }));
    notes.extend(job.replayed.iter().flat_map(about_the_replay));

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
    about_calls(
        job.abandoned_calls,
        "ended in a jump, such as longjmp. The time up to the next call counts as theirs.",
    );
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

fn about_endings(job: &Definitions) -> String {
    let describe = |(ending, &(ranks, first)): (&Ending, &(u32, u32))| {
        let who = if ranks == 1 {
            format!("rank {first}")
        } else {
            format!("{} from rank {first} on", count(ranks.into(), "rank"))
        };
        match ending {
            Ending::Abort => format!("{who} called MPI_Abort"),
            Ending::Exit => format!("{who} exited without finalising MPI"),
            Ending::Terminated => format!("{who} got SIGTERM"),
            Ending::Snapshot => format!("{who} left only a snapshot"),
        }
    };
    let endings = Vec::from_iter(job.endings.iter().map(describe)).join("; ");
    format!("The run is incomplete: {endings}. Each rank's times reach up to then, and give no efficiencies.")
}

fn about_the_replay(Replayed { summary, clock_uncertainty, .. }: &Replayed) -> Vec<String> {
    let share = percent(summary.covered as f64 / summary.span.max(1) as f64);
    let cut = summary.cut.as_ref().map(|why| {
        format!("Wait states, their causes and the critical path cover only the first {share} of the run: {why}.")
    });
    let no_path =
        summary.no_path.as_ref().map(|why| format!("There are no critical path and no long-term costs: {why}."));
    let mut notes: Vec<_> = cut.into_iter().chain(no_path).collect();
    let (doubts, uncertainty) = (summary.doubts, seconds(*clock_uncertainty as f64 / 1e9));
    let left_out = count(doubts.left_out, "operation");
    let about_operations = [
        (doubts.unmatched, format!("had no counterpart on the other side, so the replay leaves out their channels or communicators, with {left_out} in all.")),
        (if doubts.unmatched == 0 { doubts.left_out } else { 0 }, "followed a wildcard receive whose end was not seen, and are left out of the replay.".into()),
 (doubts.foreign, "reached into another world, or used a communicator that was not seen to be made; the replay leaves those out.".into()),
        (doubts.ambiguous, "overlapped another thread's with the same partner and tag, so their waits may be swapped.".into()),
        (doubts.violations, format!("ended, by the clocks, before their counterpart began; their waits are cut to the call. At the start and the end, the clocks were known to within {uncertainty}.")),
        (doubts.ignored, "were matched in a cycle that cannot have happened, and do not wait on the ideal network.".into()),
    ];
    let counted = about_operations.into_iter().filter(|&(number, _)| number > 0);
    notes.extend(counted.map(|(number, what)| format!("{} {what}", count(number, "operation"))));
    notes
}
