//! Scalasca's computational imbalance: how far each peer's computation in one call path is from the mean.

#[derive(Clone, Copy, Debug)]
pub enum Imbalance {
    Any,
    Above,
    Single,
    Below,
    Bypass,
    Singularity,
}

impl Imbalance {
    /// From a row of computation time. Only locations that are `peers` take part.
    pub fn row(self, computation: &[f64], peers: &[bool]) -> Vec<f64> {
        let of_peers = || computation.iter().zip(peers).filter(|&(_, &peer)| peer).map(|(&time, _)| time);
        let mean = of_peers().sum::<f64>() / of_peers().count().max(1) as f64;
        let alone = of_peers().filter(|&time| time > 0.0).count() == 1;
        let value = |(&time, &peer): (&f64, &bool)| {
            let counts = match self {
                Self::Any => true,
                Self::Above => time > mean,
                Self::Single => time > mean && alone,
                Self::Below => time < mean,
                Self::Bypass => time == 0.0,
                Self::Singularity => time == 0.0 && alone,
            };
            if peer && counts { (time - mean).abs() } else { 0.0 }
        };
        computation.iter().zip(peers).map(value).collect()
    }
}

/// By how much the critical path's time in a call path exceeds the mean work there, shared out like that time.
pub fn on_critical_path(critical: &[f64], mean_work: f64) -> Vec<f64> {
    let total: f64 = critical.iter().sum();
    critical.iter().map(|&time| if total > mean_work { time / total * (total - mean_work) } else { 0.0 }).collect()
}

#[cfg(test)]
mod tests {
    use super::Imbalance::*;

    #[test]
    fn overload_equals_underload_and_helpers_take_no_part() {
        let row = |kind: super::Imbalance| kind.row(&[7.0, 2.0, 0.0, 50.0], &[true, true, true, false]);
        assert_eq!(row(Any), [4.0, 1.0, 3.0, 0.0]);
        assert_eq!(row(Above), [4.0, 0.0, 0.0, 0.0]);
        assert_eq!(row(Below), [0.0, 1.0, 3.0, 0.0]);
        assert_eq!(row(Bypass), [0.0, 0.0, 3.0, 0.0]);
        assert_eq!([row(Single), row(Singularity)], [[0.0; 4]; 2]);
    }

    #[test]
    fn a_single_participant_is_singled_out() {
        let row = |kind: super::Imbalance| kind.row(&[0.0, 6.0, 0.0], &[true; 3]);
        assert_eq!(row(Single), [0.0, 4.0, 0.0]);
        assert_eq!(row(Singularity), [2.0, 0.0, 2.0]);
    }
}
