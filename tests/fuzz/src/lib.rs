//! Fuzz targets: any bytes must give an error or a result, and never a panic, a hang or a huge allocation.
//!
//! `scripts/fuzz` links this crate with libFuzzer. The tests here give the targets a few seeded mutations of real files.

use std::io::Cursor;
use std::sync::LazyLock;

use popmeter_cube::{Anchor, Reader};
use popmeter_pop::{Layout, Profile, Selection, View};
use popmeter_trace::{PREAMBLE_BYTES, Trace};
use popmeter_whatif::{Change, PathSet, Peers, Predictor, TracedRun};

const PROFILE: &[u8] = include_bytes!("../../../cli/tests/traced/profile.cubex");

/// Makes the checksum of each chunk right, since a fuzzer could otherwise get past none of them.
fn with_checksums(bytes: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    let mut rest = bytes.get_mut(PREAMBLE_BYTES..).unwrap_or_default();
    while let Some((frame, after)) = rest.split_first_chunk_mut::<8>()
        && let [length, checksum] = frame.as_chunks_mut().0
        && let Some((content, after)) = after.split_at_mut_checked(u32::from_le_bytes(*length) as usize)
    {
        *checksum = crc32fast::hash(content).to_le_bytes();
        rest = after;
    }
    bytes
}

/// Does all that `popmeter whatif` and `popmeter timeline` do with a trace. `None` if it is refused.
pub fn trace(bytes: &[u8]) -> Option<()> {
    static ANCHOR: LazyLock<Anchor> = LazyLock::new(|| Reader::open(Cursor::new(PROFILE)).unwrap().0);
    let run = TracedRun::new(Trace::read(&with_checksums(bytes)).ok()?, &ANCHOR).ok()?;
    let ranks = Vec::from_iter(0..run.description.ranks);
    run.excerpt(&ranks, 0..u64::MAX);
    run.excerpt(&ranks, 100_000_000..200_000_000);
    let wait = popmeter_pop::RecordedWait { length: 0.01, start: 0.05, rank: 0, thread: 0, partner: 1, path: () };
    run.around(&wait, 10, 4);
    let predictor = Predictor::new(&run).ok()?;
    let all = PathSet::with_callees(&ANCHOR, vec![true; ANCHOR.cnodes.len()]);
    predictor.predict(&[Change::Balance(all, Peers::Both), Change::SetBandwidth(1e9)]);
    predictor.survey(false);
    Some(())
}

/// Does what `popmeter report` does with a profile. `None` if it is refused.
pub fn cube(bytes: &[u8]) -> Option<()> {
    let profile = Profile::read(Cursor::new(bytes)).ok()?;
    profile.pairs().ok();
    let report = profile.report(&Selection::default()).ok()?;
    report.json();
    report.view(View::Full, report.usual_model(), Layout::default()).to_string();
    Some(())
}

/// libFuzzer's entry point. The variable `FUZZ_TARGET` names the target.
///
/// # Safety
/// `data` must point to `size` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn LLVMFuzzerTestOneInput(data: *const u8, size: usize) -> i32 {
    static IS_CUBE: LazyLock<bool> =
        LazyLock::new(|| std::env::var_os("FUZZ_TARGET").is_some_and(|name| name == "cube"));
    // SAFETY: the caller vouches for the bytes.
    let bytes = unsafe { std::slice::from_raw_parts(data, size) };
    _ = if *IS_CUBE { cube(bytes) } else { trace(bytes) };
    0
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns how many of the mutations the target has accepted.
    fn mutate(original: &[u8], count: usize, target: fn(&[u8]) -> Option<()>) -> usize {
        assert_eq!(target(original), Some(()));
        let mut random = fastrand::Rng::with_seed(23);
        let mutated = |_| {
            let mut bytes = original.to_vec();
            (0..random.usize(1..3)).for_each(|_| bytes[random.usize(..original.len())] = random.u8(..));
            bytes
        };
        (0..count).map(mutated).filter_map(|bytes| target(&bytes)).count()
    }

    #[test]
    fn some_mutations_are_accepted_and_some_refused_and_none_panics() {
        let accepted = mutate(include_bytes!("../../../cli/tests/traced/trace.popmeter"), 1000, trace);
        assert!((1..1000).contains(&accepted));
        assert!((1..40).contains(&mutate(PROFILE, 40, cube)));
    }
}
