//! Numbers the symbols of kernels. A program that generates kernels may have any number, so the table is bounded.

use popmeter_primitives::FastMap;
use popmeter_recording::WorkKind;

/// The most bytes of all symbols together. Those of C++ templates often have a thousand each.
const MAX_BYTES: usize = 2 << 20;
/// What an entry is taken to need besides its symbol.
const BYTES_PER_ENTRY: usize = 64;
/// The index of the symbol that stands for all kernels which did not fit.
pub(crate) const OTHER_KERNELS: u32 = 0;
/// What the symbols of NCCL's kernels contain: from its version 2.19, from 2.27, and in earlier ones.
const NCCL: [&str; 3] = ["ncclDevKernel", "ncclSymk", "ncclKernel"];

#[derive(Clone)]
pub(crate) struct KernelNames {
    pub symbols: Vec<String>,
    kinds: FastMap<Vec<u8>, WorkKind>,
    bytes: usize,
}

impl KernelNames {
    pub fn new() -> Self {
        Self { symbols: vec!["[other kernels]".to_owned()], kinds: FastMap::default(), bytes: 0 }
    }

    pub fn kind_of(&mut self, symbol: &[u8]) -> WorkKind {
        if let Some(&kind) = self.kinds.get(symbol) {
            return kind;
        }
        let text = String::from_utf8_lossy(symbol);
        let kind = if NCCL.iter().any(|part| text.contains(part)) { WorkKind::Collective } else { WorkKind::Kernel };
        if self.bytes + symbol.len() > MAX_BYTES {
            return kind(OTHER_KERNELS);
        }
        let kind = kind(self.symbols.len() as u32);
        self.bytes += symbol.len() + BYTES_PER_ENTRY;
        self.symbols.push(text.into_owned());
        self.kinds.insert(symbol.to_owned(), kind);
        kind
    }
}
