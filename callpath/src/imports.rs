//! The pointers through which a loaded object reaches other objects' symbols.

use std::ffi::CStr;

use popmeter_arch::POINTER_RELOCATIONS;

use crate::loader::Object;

const DT_PLTRELSZ: usize = 2;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_STRSZ: usize = 10;
const DT_JMPREL: usize = 23;
const DT_RELACOUNT: usize = 0x6fff_fff9;
const STB_WEAK: u8 = 2;

/// A pointer that the loader fills in for an undefined symbol.
pub(crate) struct Import<'a> {
    pub symbol: &'a CStr,
    pub is_weak: bool,
    pub address: usize,
    /// With lazy binding, this points into the object itself until the first call.
    pub value: usize,
}

fn word(bytes: &[u8]) -> usize {
    bytes.try_into().map_or(0, usize::from_ne_bytes)
}

impl<'a> Object<'a> {
    fn dynamic(&self, tag: usize) -> Option<usize> {
        let mut entries = self.contents(libc::PT_DYNAMIC).next()?.chunks_exact(16);
        entries.find(|entry| word(&entry[..8]) == tag).map(|entry| word(&entry[8..]))
    }

    fn table(&self, tag: usize) -> Option<&'a [u8]> {
        // The loader has turned most of these offsets into addresses.
        self.dynamic(tag).and_then(|at| self.bytes_from(if at < self.bias() { at + self.bias() } else { at }))
    }

    fn sized_table(&self, tag: usize, size: usize) -> &'a [u8] {
        self.table(tag).and_then(|table| table.get(..self.dynamic(size)?)).unwrap_or_default()
    }

    /// Whether the object's dynamic strings hold `name`, as they do each symbol version that it needs.
    pub(crate) fn mentions(&self, name: &CStr) -> bool {
        self.sized_table(DT_STRTAB, DT_STRSZ).split(|&byte| byte == 0).any(|string| string == name.to_bytes())
    }

    pub(crate) fn imports(&self) -> impl Iterator<Item = Import<'a>> {
        let (symbols, strings) = (self.table(DT_SYMTAB).unwrap_or_default(), self.sized_table(DT_STRTAB, DT_STRSZ));
        let relocations = |tag, size| self.sized_table(tag, size).chunks_exact(size_of::<libc::Elf64_Rela>());
        let of_data = relocations(DT_RELA, DT_RELASZ).skip(self.dynamic(DT_RELACOUNT).unwrap_or(0));
        of_data.chain(relocations(DT_JMPREL, DT_PLTRELSZ)).filter_map(move |relocation| {
            let (address, info) = (self.bias().wrapping_add(word(&relocation[..8])), word(&relocation[8..16]));
            let symbol = symbols.get((info >> 32) * size_of::<libc::Elf64_Sym>()..)?.first_chunk::<8>()?;
            (POINTER_RELOCATIONS.contains(&(info as u32)) && symbol[6..] == [0, 0]).then_some(())?;
            let name = strings.get(u32::from_ne_bytes(*symbol.first_chunk()?) as usize..)?;
            let value = word(self.bytes_from(address)?.get(..8)?);
            Some(Import {
                symbol: CStr::from_bytes_until_nul(name).ok()?,
                is_weak: symbol[4] >> 4 == STB_WEAK,
                address,
                value,
            })
        })
    }
}
