//! Reads the dynamic section of a loaded object, to find the pointers through which it reaches other objects' symbols.
//!
//! Most of these pointers are slots of the global offset table. Each is described by a relocation, which names its
//! address and an entry of the dynamic symbol table.

use std::ffi::CStr;

use object::elf::{self, Dyn64, DynamicTag, Rela64, Sym64};
use object::{NativeEndian, Pod, pod};
use popmeter_arch::POINTER_RELOCATIONS;

use crate::loader::object::LoadedObject;

/// A pointer that the loader fills in with the address of a symbol.
pub(crate) struct ImportSlot<'a> {
    pub symbol: &'a CStr,
    /// Whether the reference is weak, so that the loader leaves the pointer null if no object defines the symbol.
    pub is_weak: bool,
    /// Where the pointer is stored.
    pub address: usize,
    /// The pointer itself. With lazy binding, it points into the importing object until the first call.
    pub value: usize,
}

/// Views `bytes` as an array of ELF structures. An incomplete one at the end is ignored.
pub(super) fn entries<T: Pod>(bytes: &[u8]) -> &[T] {
    pod::slice_from_bytes(bytes, bytes.len() / size_of::<T>()).map_or(&[], |(entries, _)| entries)
}

impl<'a> LoadedObject<'a> {
    /// The value of the first entry of the dynamic section that has this tag.
    pub(crate) fn dynamic(&self, tag: DynamicTag) -> Option<usize> {
        let section: &[Dyn64<NativeEndian>] = entries(self.contents(libc::PT_DYNAMIC).next()?);
        let entry = section.iter().find(|entry| entry.d_tag.get(NativeEndian) == tag)?;
        Some(entry.d_val.get(NativeEndian) as usize)
    }

    /// The bytes from the start of the table that `tag` points at to the end of its segment.
    pub(super) fn table(&self, tag: DynamicTag) -> Option<&'a [u8]> {
        // In most objects the loader has already added the load bias to these entries. A value below the bias is still
        // the address that the file gives.
        let start = self.dynamic(tag)?;
        self.bytes_from(if start < self.bias() { start + self.bias() } else { start })
    }

    /// The table that `tag` points at, whose length in bytes is under `size_tag`. It is empty if either is missing.
    pub(super) fn sized_table(&self, tag: DynamicTag, size_tag: DynamicTag) -> &'a [u8] {
        self.table(tag).and_then(|table| table.get(..self.dynamic(size_tag)?)).unwrap_or_default()
    }

    /// Whether `name` is in the dynamic string table. The names of all symbol versions that the object needs are.
    pub(crate) fn has_dynamic_string(&self, name: &CStr) -> bool {
        let strings = self.sized_table(elf::DT_STRTAB, elf::DT_STRSZ);
        strings.split(|&byte| byte == 0).any(|string| string == name.to_bytes())
    }

    /// The pointers to symbols that the object does not define.
    pub(crate) fn imports(&self) -> impl Iterator<Item = ImportSlot<'a>> {
        self.pointers_to(|symbol| symbol.st_shndx.get(NativeEndian) == elf::SHN_UNDEF)
    }

    /// The names of the symbols that the object takes from others.
    pub fn imported_names(&self) -> impl Iterator<Item = &'a CStr> {
        self.imports().map(|import| import.symbol)
    }

    /// The pointers to all symbols, even to the object's own, which an earlier object in the search order can replace.
    pub(crate) fn symbol_pointers(&self) -> impl Iterator<Item = ImportSlot<'a>> {
        self.pointers_to(|_| true)
    }

    /// Only the names of the selected symbols are read. Most pointers of a large C++ library are to its own symbols.
    fn pointers_to(&self, is_selected: impl Fn(&Sym64<NativeEndian>) -> bool) -> impl Iterator<Item = ImportSlot<'a>> {
        let symbols: &[Sym64<NativeEndian>] = entries(self.table(elf::DT_SYMTAB).unwrap_or_default());
        let strings = self.sized_table(elf::DT_STRTAB, elf::DT_STRSZ);
        let relocations = |tag, size_tag| entries::<Rela64<NativeEndian>>(self.sized_table(tag, size_tag)).iter();
        // The first DT_RELACOUNT relocations are relative ones, which name no symbol.
        let of_data = relocations(elf::DT_RELA, elf::DT_RELASZ).skip(self.dynamic(elf::DT_RELACOUNT).unwrap_or(0));
        let of_calls = relocations(elf::DT_JMPREL, elf::DT_PLTRELSZ);
        of_data.chain(of_calls).filter_map(move |relocation| {
            let is_mips = false;
            let symbol = symbols.get(relocation.r_sym(NativeEndian, is_mips) as usize)?;
            let is_pointer = POINTER_RELOCATIONS.contains(&relocation.r_type(NativeEndian, is_mips).0);
            if !is_pointer || !is_selected(symbol) {
                return None;
            }
            let name = strings.get(symbol.st_name.get(NativeEndian) as usize..)?;
            let address = self.bias().wrapping_add(relocation.r_offset.get(NativeEndian) as usize);
            Some(ImportSlot {
                symbol: CStr::from_bytes_until_nul(name).ok()?,
                is_weak: symbol.st_bind() == elf::STB_WEAK,
                address,
                value: usize::from_ne_bytes(*self.bytes_from(address)?.first_chunk()?),
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use crate::loader::object::find_object;

    #[test]
    fn the_executables_import_of_a_function_holds_its_address() {
        let function = std::hint::black_box(libc::getppid as *const () as usize);
        let found = find_object(|program| {
            let import = program.imports().find(|import| import.symbol == c"getppid");
            Some((import.map(|import| (import.value, import.is_weak)), program.has_dynamic_string(c"libc.so.6")))
        });
        assert_eq!(found, Some((Some((function, false)), true)));
    }
}
