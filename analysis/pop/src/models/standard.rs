//! POP's standard model, which treats all threads as peers, whatever their rank.

use serde::Serialize;

use crate::numeric::ratio;

/// POP regards efficiencies below this as worth investigating.
pub(crate) const GOOD_EFFICIENCY: f64 = 0.8;

/// POP's standard efficiencies. Parallel Efficiency is Load Balance times Communication, and Communication is
/// Serialisation times Transfer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct StandardModel {
    /// Mean useful time / runtime.
    pub parallel: Option<f64>,
    /// Mean useful time / largest useful time.
    pub load_balance: Option<f64>,
    /// Largest useful time / runtime.
    pub communication: Option<f64>,
    /// Largest useful time / runtime on an ideal network.
    pub serialisation: Option<f64>,
    /// Runtime on an ideal network / runtime.
    pub transfer: Option<f64>,
}

impl StandardModel {
    /// Takes the mean and the largest of the threads' useful times, and the runtimes on the real and on an ideal
    /// network.
    pub(crate) fn new(mean: f64, most: f64, runtime: f64, ideal: Option<f64>) -> Self {
        // The mean of equal values can be rounded to just above them, which would give a Load Balance over 1.
        let mean = mean.min(most);
        Self {
            parallel: ratio(mean, runtime),
            load_balance: ratio(mean, most),
            communication: ratio(most, runtime),
            serialisation: ideal.and_then(|ideal| ratio(most, ideal)),
            transfer: ideal.and_then(|ideal| ratio(ideal, runtime)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numeric::max;

    fn standard_of(useful: &[f64], runtime: f64, ideal: Option<f64>) -> StandardModel {
        StandardModel::new(
            useful.iter().sum::<f64>() / useful.len() as f64,
            max(useful.iter().copied()),
            runtime,
            ideal,
        )
    }

    #[test]
    fn the_three_ranks_of_the_pop_guide() {
        let standard = standard_of(&[1.0, 4.0, 5.0], 6.0, None);
        assert_eq!(standard.communication, Some(5.0 / 6.0));
        assert_eq!(standard.load_balance, Some(10.0 / 3.0 / 5.0));
        assert_eq!(standard.parallel, Some(10.0 / 3.0 / 6.0));
        assert_eq!(standard_of(&[7.0, 7.0], 10.0, Some(8.0)).serialisation, Some(7.0 / 8.0));
    }

    /// The figures are those of SPECFEM3D on 8 to 512 ranks in JSC's beginner's guide to the POP metrics, which gives
    /// three digits.
    #[test]
    fn published_factors_give_their_parallel_efficiency() {
        let runs = [
            (8, 2001.806, 1.0, 0.995, 0.995),
            (64, 255.948, 0.998, 0.988, 0.986),
            (128, 135.478, 0.996, 0.948, 0.945),
            (256, 73.846, 0.994, 0.892, 0.887),
            (512, 61.4, 0.989, 0.547, 0.541),
        ];
        for (ranks, runtime, balance, communication, parallel) in runs {
            let most = communication * runtime;
            let mut useful = vec![most * (balance * ranks as f64 - 1.0) / (ranks - 1) as f64; ranks];
            useful[0] = most;
            assert!((standard_of(&useful, runtime, None).parallel.unwrap() - parallel).abs() < 0.001, "{ranks} ranks");
        }
    }

    #[test]
    fn nothing_is_made_up_from_no_useful_time() {
        let standard = standard_of(&[0.0, 0.0], 2.0, None);
        assert_eq!((standard.parallel, standard.load_balance), (Some(0.0), None));
        assert_eq!(standard_of(&[0.0], 0.0, None), StandardModel::default());
    }
}
