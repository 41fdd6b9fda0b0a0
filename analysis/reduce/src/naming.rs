//! Names each code address once in the job, on the lowest rank that has its module.
//!
//! Rank 0 cannot do it all: another rank's executable may exist on that rank's host only.

use std::collections::{BTreeMap, BTreeSet};

use popmeter_recording::{Address, Module, Recording};
use popmeter_symbols::Function;
use popmeter_transport::{Outcome, Transport, Tree};
use serde::{Deserialize, Serialize};

use crate::Namer;

/// By module and offset, the functions that are active there.
pub type Names = BTreeMap<Module, BTreeMap<u64, Vec<Function>>>;

#[derive(Clone, Serialize, Deserialize)]
struct Request {
    owner: u32,
    /// With the module's number, which differs between ranks, set to 0.
    addresses: BTreeSet<Address>,
}

type Requests = BTreeMap<Module, Request>;

fn requests(rank: u32, recording: &Recording, code: &[Option<Address>]) -> Requests {
    let mut by_module = vec![BTreeSet::new(); recording.modules.len()];
    for &address in code.iter().flatten() {
        by_module[address.module as usize].insert(Address { module: 0, ..address });
    }
    let used = recording.modules.iter().zip(by_module).filter(|(_, addresses)| !addresses.is_empty());
    used.map(|(module, addresses)| (module.clone(), Request { owner: rank, addresses })).collect()
}

/// Returns names for at least the addresses in `wanted`.
pub async fn name(
    tree: &Tree<'_, impl Transport>,
    wanted: Option<(&Recording, &[Option<Address>])>,
    namer: Namer,
) -> Outcome<Names> {
    let rank = tree.rank();
    let own =
        tree.step(Ok(wanted), |wanted| wanted.map_or_else(Requests::new, |(own, code)| requests(rank, own, code)));
    let mut by_child = Vec::new();
    let all = tree.gather(own, |all, part: Requests| {
        for (module, request) in &part {
            all.entry(module.clone()).or_insert_with(|| request.clone()).addresses.extend(&request.addresses);
        }
        by_child.push(part);
    });
    let owned_below = |all: &Requests, child: usize| {
        let owned = all.iter().filter(|(_, request)| tree.children()[child].contains(&request.owner));
        owned.map(|(module, request)| (module.clone(), request.clone())).collect()
    };
    let assigned = tree.scatter(all.await, owned_below).await;

    let answer = |(module, request): (Module, Request)| {
        let addresses: Vec<_> = request.addresses.into_iter().collect();
        let functions = namer(&module, &addresses);
        (module, addresses.iter().map(|address| address.offset).zip(functions).collect())
    };
    let answers: Outcome<Names> = tree.step(assigned, |assigned| {
        assigned.into_iter().filter(|(_, request)| request.owner == rank).map(answer).collect()
    });
    let all = tree.gather(answers, Names::extend).await;

    let wanted_below = |all: &Names, child: usize| {
        let select = |(module, request): (&Module, &Request)| {
            let named = request.addresses.iter().map(|address| (address.offset, all[module][&address.offset].clone()));
            (module.clone(), named.collect())
        };
        by_child[child].iter().map(select).collect()
    };
    tree.scatter(all, wanted_below).await
}
