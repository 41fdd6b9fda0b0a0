//! The notes and warnings: sentences that tell the reader where a measurement is incomplete or inexact. The profile
//! stores them as attributes, and every report of it prints them.

use std::collections::BTreeMap;

use popmeter_pop::units::{count, percent, seconds};
use popmeter_recording::{MAX_DEPTH, MAX_REPEATS};

use crate::definitions::job::{Definitions, EndedRanks};
use crate::input::{Ending, ReductionScope};
use crate::replay::overview::ReplayOverview;
use popmeter_replay::SampleSummary;

/// The warnings, which are about what distorts the figures.
pub fn warnings(job: &Definitions) -> Vec<String> {
    from_ranks(job, &job.warnings)
}

/// The notes, in the order in which reports print them.
pub fn notes(job: &Definitions, scope: ReductionScope) -> Vec<String> {
    let mut notes = about_missing_parts(job, scope);
    notes.extend(from_ranks(job, &job.notes));
    notes.extend(job.gpus.notes());
    notes.extend(about_the_recording(job));
    if let Some(replay) = &job.replay {
        notes.extend(about_the_replay(replay));
    }
    notes.extend(about_call_paths(job));
    notes
}

/// Takes texts with the number of ranks that have made each. A text that not all have made gets that number in front.
fn from_ranks(job: &Definitions, texts: &BTreeMap<String, u32>) -> Vec<String> {
    let size = job.size();
    let qualify = |(text, &ranks): (&String, &u32)| {
        if ranks as usize == size { text.clone() } else { format!("On {ranks} of {size} ranks: {text}") }
    };
    texts.iter().map(qualify).collect()
}

/// Joins the first few names with commas, and ends in an ellipsis if there are more.
fn first_few(mut names: impl Iterator<Item = String>) -> String {
    const NAMED: usize = 8;
    let first: Vec<_> = names.by_ref().take(NAMED).collect();
    first.join(", ") + if names.next().is_some() { ", ..." } else { "" }
}

/// The notes on ranks, threads or time that the profile lacks, so that efficiencies are left out.
fn about_missing_parts(job: &Definitions, scope: ReductionScope) -> Vec<String> {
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
        let endings = Vec::from_iter(job.endings.iter().map(|(&how, &who)| describe_ending(how, who))).join("; ");
        notes.push(format!(
            "The run is incomplete: {endings}. Each rank's times reach up to then, and give no efficiencies."
        ));
        notes.extend(job.last_seen.notes());
    }
    if scope == ReductionScope::Fragment {
        notes.push(
            "The program uses MPI sessions without MPI_Init, so each process writes a profile of its own, and there \
             are no efficiencies."
                .to_owned(),
        );
    }
    if let Some(why) = &job.limits.unmeasured_threads {
        notes.push(format!("OpenMP was not measured, so only MPI's efficiencies are given: {why}."));
    }
    notes
}

fn describe_ending(ending: Ending, ranks: EndedRanks) -> String {
    let who = match ranks.count {
        1 => format!("rank {}", ranks.lowest),
        several => format!("{}, of which the lowest is rank {},", count(several.into(), "rank"), ranks.lowest),
    };
    match ending {
        Ending::Abort => format!("{who} called MPI_Abort"),
        Ending::Exit => format!("{who} exited without finalising MPI"),
        Ending::Terminated => format!("{who} got SIGTERM"),
        Ending::Snapshot => format!("{who} left only a snapshot"),
        Ending::Exec => format!("{who} started another program with exec"),
        Ending::OutOfMemory => format!("{who} stopped measuring when popmeter's memory ran out (see ulimit -v and -d)"),
    }
}

/// The notes on samples, marked regions, counters, file I/O and instrumented functions.
fn about_the_recording(job: &Definitions) -> Vec<String> {
    let limits = &job.limits;
    let mut notes = Vec::new();
    if limits.has_unsampled_threads {
        notes.push(
            "Some threads were not sampled: they block SIGURG, have under 32 KiB of stack, or got no timer. Their \
             computation is placed only roughly."
                .into(),
        );
    }
    if limits.repaired_regions > 0 {
        notes.push(format!(
            "{} did not begin and end in order within one parallel region or task (a stop counts as one). Each that \
             was open ends with the one around it.",
            count(limits.repaired_regions, "region")
        ));
    }
    let left_out = &job.parameters.events.left_out;
    if !left_out.is_empty() {
        notes.push(format!(
            "Left out, as some rank has no counts for them: {}. Ask for events that all hosts have, and for fewer at \
             once.",
            left_out.join(", ")
        ));
    }
    if job.measured.has_rank_with_io && job.measured.has_rank_without_io {
        notes.push("POPMETER_IO is off on some ranks. Their file I/O counts as useful.".into());
    }
    if !limits.muted_functions.is_empty() {
        notes.push(format!(
            "Muted {} that turned out tiny and very frequent ({}). These have no visits, and get their time from \
             samples.",
            count(limits.muted_functions.len() as u64, "instrumented function"),
            first_few(limits.muted_functions.iter().cloned()),
        ));
    }
    notes
}

/// The notes on what the replay could not cover, or could not match.
fn about_the_replay(ReplayOverview { summary, clock_uncertainty, .. }: &ReplayOverview) -> Vec<String> {
    let mut notes = Vec::new();
    if let Some(SampleSummary { reason, windows, covered, .. }) = &summary.sample {
        let share = percent((*covered as f64 / summary.span.max(1) as f64).min(1.0));
        notes.push(format!(
            "Wait states, their causes, the critical path, Serialisation and Transfer are estimates from {windows} windows \
             that are spread over the run and cover {share} of it: {reason}."
        ));
    }
    if let Some(why) = &summary.no_path {
        notes.push(format!("There are no critical path and no long-term costs: {why}."));
    }

    let mut about_operations = |operations: u64, what: &str| {
        if operations > 0 {
            notes.push(format!("{} {what}", count(operations, "operation")));
        }
    };
    let quality = summary.quality;
    if quality.unmatched > 0 {
        let what = format!(
            "had no counterpart on the other side, so the replay leaves out their channels or communicators, with {} \
             in all.",
            count(quality.left_out, "operation")
        );
        about_operations(quality.unmatched, &what);
    } else {
        let what = "followed a wildcard receive whose end was not seen, and are left out of the replay.";
        about_operations(quality.left_out, what);
    }
    about_operations(
        quality.foreign,
        "reached into another world, or used a communicator that was not seen to be made or that another thread freed \
         meanwhile; the replay leaves those out.",
    );
    about_operations(
        quality.ambiguous,
        "overlapped another thread's with the same partner and tag, so their waits may be swapped.",
    );
    about_operations(
        quality.violations,
        &format!(
            "ended, by the clocks, before their counterpart began; their waits are cut to the call. At the start and \
             the end, the clocks were known to within {}.",
            seconds(*clock_uncertainty as f64 / 1e9)
        ),
    );
    about_operations(
        quality.ignored,
        "were matched in a cycle that cannot have happened, and do not wait on the ideal network.",
    );
    notes
}

/// The notes on calls whose path is not known in full, or whose end was not seen.
fn about_call_paths(job: &Definitions) -> Vec<String> {
    let limits = &job.limits;
    let mut notes = Vec::new();
    let mut about_calls = |calls: u64, what: &str| {
        if calls > 0 {
            notes.push(format!("{} {what}", count(calls, "call")));
        }
    };
    about_calls(
        limits.incomplete_paths.unknown_callers,
        "had a stack that was too deep or lacked unwind information; see [unknown callers]. Totals are kept.",
    );
    about_calls(
        limits.incomplete_paths.omitted_frames,
        &format!("had a path of over {MAX_DEPTH} frames, whose middle is now [omitted frames]. Totals are kept."),
    );
    about_calls(
        limits.incomplete_paths.pooled,
        "went to [other call paths], as the call tree was full or new paths took too long to find. Totals are kept; \
         POPMETER_PATH_MEMORY gives more room, and POPMETER_OVERHEAD more time.",
    );
    about_calls(
        limits.abandoned_calls,
        "ended in a jump, such as longjmp. The time up to the next call counts as theirs.",
    );
    if limits.has_generated_code {
        let names = " For its names, let the compiler write a perf map or jitdump file, as Julia does with \
                     ENABLE_JITPROFILING=1.";
        let names = if limits.has_unnamed_generated_code { names } else { "" };
        notes.push(format!(
            "The callers of generated code are guessed from its frame pointers, so some may be missing.{names}"
        ));
    }
    if job.tree.overflowed {
        notes.push(
            "The ranks' call trees are too large together; some went to [other call paths]. Totals are kept.".into(),
        );
    }
    if limits.folded_recursion {
        notes.push(format!(
            "Recursion deeper than {MAX_REPEATS} levels is folded into the last level. Totals are kept."
        ));
    }
    if let Some(checked) = limits.checked_paths {
        let checked = count(checked, "cached call path");
        notes.push(format!("Checked {checked} against a fresh unwind: {} differed.", limits.wrong_paths));
    }
    notes
}
