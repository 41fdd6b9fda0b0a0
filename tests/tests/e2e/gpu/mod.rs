//! GPUs: OpenCL on PoCL, which is a real asynchronous device, and CUDA on stand-ins for the driver and for CUPTI.
//! `scripts/test-gpu` has the tests for a real GPU.

mod cuda;
mod opencl;

use popmeter_tests::{CheckedProfile, assert_near};
use serde_json::Value;

/// Requires that Device Parallel Efficiency, Load Balance, Communication and Orchestration are within 0.03 of these.
#[track_caller]
fn assert_efficiencies(summary: &Value, expected: [f64; 4]) {
    for (key, expected) in ["parallel", "load_balance", "communication", "orchestration"].into_iter().zip(expected) {
        println!("{key}: {} for {expected}", summary["gpu"][key]);
        assert_near(summary["gpu"][key].as_f64().unwrap(), expected, 0.03);
    }
}

fn finding<'a>(profile: &'a CheckedProfile, pattern: &str) -> Option<&'a Value> {
    profile.summary["findings"].as_array().unwrap().iter().find(|finding| finding["pattern"] == pattern)
}

/// The innermost name in the first call path of a finding.
#[track_caller]
fn place_of<'a>(profile: &'a CheckedProfile, pattern: &str) -> &'a Value {
    finding(profile, pattern).expect("it is found")["call_paths"][0]["path"].as_array().unwrap().last().unwrap()
}
