//! Scalasca's imbalance metrics. Each compares a location with the mean over locations in one call path, so only rank 0
//! can compute them, from a whole row.

use popmeter_metrics::Metric;

/// The row of `metric`, which is Computational imbalance or one of its sub-metrics, from the row of computation time.
///
/// Each location gets the distance of its time from the mean, if it meets the sub-metric's condition. Only the
/// locations for which `peers` is set take part: those that are expected to share the work of this call path.
pub fn computational(metric: Metric, computation: &[f64], peers: &[bool]) -> Vec<f64> {
    let peer_times = || computation.iter().zip(peers).filter(|&(_, &is_peer)| is_peer).map(|(&time, _)| time);
    let mean = peer_times().sum::<f64>() / peer_times().count().max(1) as f64;
    let only_one_computes = peer_times().filter(|&time| time > 0.0).count() == 1;
    let value = |(&time, &is_peer): (&f64, &bool)| {
        let meets_condition = match metric {
            Metric::Imbalance => true,
            Metric::Overload => time > mean,
            Metric::OverloadSingleParticipant => time > mean && only_one_computes,
            Metric::Underload => time < mean,
            Metric::UnderloadNonParticipation => time == 0.0,
            Metric::UnderloadSingularity => time == 0.0 && only_one_computes,
            _ => false,
        };
        if is_peer && meets_condition { (time - mean).abs() } else { 0.0 }
    };
    computation.iter().zip(peers).map(value).collect()
}

/// The row of the critical path's imbalance, from the row of time on the critical path.
///
/// The imbalance of a call path is the amount by which the critical path's time in it exceeds `mean_work`, the mean
/// time that a thread works there. It is divided among the locations in proportion to their time on the critical path.
pub fn on_critical_path(critical: &[f64], mean_work: f64) -> Vec<f64> {
    let total: f64 = critical.iter().sum();
    critical.iter().map(|&time| if total > mean_work { time / total * (total - mean_work) } else { 0.0 }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overload_equals_underload_and_helpers_take_no_part() {
        let row = |metric| computational(metric, &[7.0, 2.0, 0.0, 50.0], &[true, true, true, false]);
        assert_eq!(row(Metric::Imbalance), [4.0, 1.0, 3.0, 0.0]);
        assert_eq!(row(Metric::Overload), [4.0, 0.0, 0.0, 0.0]);
        assert_eq!(row(Metric::Underload), [0.0, 1.0, 3.0, 0.0]);
        assert_eq!(row(Metric::UnderloadNonParticipation), [0.0, 0.0, 3.0, 0.0]);
        assert_eq!([row(Metric::OverloadSingleParticipant), row(Metric::UnderloadSingularity)], [[0.0; 4]; 2]);
    }

    #[test]
    fn a_single_participant_is_singled_out() {
        let row = |metric| computational(metric, &[0.0, 6.0, 0.0], &[true; 3]);
        assert_eq!(row(Metric::OverloadSingleParticipant), [0.0, 4.0, 0.0]);
        assert_eq!(row(Metric::UnderloadSingularity), [2.0, 0.0, 2.0]);
    }
}
