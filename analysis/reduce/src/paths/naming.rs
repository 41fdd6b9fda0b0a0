//! Step 2 of the reduction: finds the function names of all code addresses.
//!
//! Reading symbols and debug information is slow, so each module is read once in the job, by the lowest rank that needs
//! it: the module's *owner*. Rank 0 cannot read them all, since another rank's executable may exist on that rank's host
//! only.

use std::collections::{BTreeMap, BTreeSet};

use popmeter_recording::{Address, Module};
use popmeter_symbols::NamedFunction;
use popmeter_transport::{BinomialTree, Outcome};
use serde::{Deserialize, Serialize};

use super::frame_filter::ProgramCode;
use crate::input::Namer;

/// For a module and an offset in it: the function there and those inlined into it, outermost first.
pub type FunctionNames = BTreeMap<Module, BTreeMap<u64, Vec<NamedFunction>>>;

/// The addresses in one module that some ranks need names for.
#[derive(Clone, Serialize, Deserialize)]
struct NamingRequest {
    /// The lowest of those ranks, which will read the module.
    owner: u32,
    /// Their `module` field is set to 0, since ranks number their modules differently.
    addresses: BTreeSet<Address>,
}

type NamingRequests = BTreeMap<Module, NamingRequest>;

fn requests_of_rank(rank: u32, code: &ProgramCode<'_>) -> NamingRequests {
    let modules = &code.measurement.recording.modules;
    let mut by_module = vec![BTreeSet::new(); modules.len()];
    for &address in code.addresses.iter().flatten().filter(|address| !code.known.contains_key(address)) {
        by_module[address.module as usize].insert(Address { module: 0, ..address });
    }
    let used = modules.iter().zip(by_module).filter(|(_, addresses)| !addresses.is_empty());
    used.map(|(module, addresses)| (module.clone(), NamingRequest { owner: rank, addresses })).collect()
}

/// Returns names for at least the addresses in `code`, which is `None` on a rank without a measurement.
pub async fn name_functions(
    tree: &BinomialTree<'_>,
    code: Option<&ProgramCode<'_>>,
    namer: Namer,
) -> Outcome<FunctionNames> {
    let rank = tree.rank();

    // Up the tree: unite the requests. They are merged in rank order, so a module keeps its lowest rank as owner.
    let own = tree.step(Ok(code), |code| code.map(|code| requests_of_rank(rank, code)).unwrap_or_default());
    let mut requests_by_child = Vec::new();
    let all_requests = tree.gather(own, |all, part: NamingRequests| {
        for (module, request) in &part {
            all.entry(module.clone()).or_insert_with(|| request.clone()).addresses.extend(&request.addresses);
        }
        requests_by_child.push(part);
    });

    // Down the tree: hand each module's united request to its owner.
    let owned_below = |all: &NamingRequests, child: usize| {
        let owned = all.iter().filter(|(_, request)| tree.children()[child].contains(&request.owner));
        owned.map(|(module, request)| (module.clone(), request.clone())).collect()
    };
    let assigned = tree.scatter(all_requests.await, owned_below).await;

    // The owners read their modules, and the names go up the tree.
    let answer = |(module, request): (Module, NamingRequest)| {
        let addresses: Vec<_> = request.addresses.into_iter().collect();
        let functions = namer(&module, &addresses);
        (module, addresses.iter().map(|address| address.offset).zip(functions).collect())
    };
    let answers: Outcome<FunctionNames> = tree.step(assigned, |assigned| {
        assigned.into_iter().filter(|(_, request)| request.owner == rank).map(answer).collect()
    });
    let all_names = tree.gather(answers, FunctionNames::extend).await;

    // Down the tree: each child gets the names that it and the ranks below it have asked for.
    let requested_below = |all: &FunctionNames, child: usize| {
        let select = |(module, request): (&Module, &NamingRequest)| {
            let named = request.addresses.iter().map(|address| (address.offset, all[module][&address.offset].clone()));
            (module.clone(), named.collect())
        };
        requests_by_child[child].iter().map(select).collect()
    };
    tree.scatter(all_names, requested_below).await
}
