//! Reads which symbols a loaded object defines, from its dynamic symbol table and the hash table in front of that.
//!
//! Unlike `dlsym`, this needs neither `malloc` nor the lock that `dlopen` holds, leaves `dlerror` alone, and also sees
//! objects that were loaded with `RTLD_LOCAL`.

use std::ffi::CStr;
use std::ops::Range;

use object::elf::{self, Sym64};
use object::{NativeEndian, U16, U32, U64};

use crate::loader::imports::entries;
use crate::loader::object::{LoadedObject, find_object};

/// The bit of a symbol's version that marks it as an older one, which a look-up by name alone passes over.
const OLD_VERSION: u16 = 0x8000;

/// A symbol that an object defines.
#[derive(Clone, Copy)]
pub struct Definition<'a> {
    pub name: &'a CStr,
    /// The symbol's place in the table.
    pub(crate) index: usize,
    pub address: usize,
    /// The address of the function, if the symbol is a plain function.
    pub function: Option<usize>,
}

/// The parts of a `DT_GNU_HASH` table.
struct HashTable<'a> {
    /// The index of the first symbol in the table. All before it are undefined.
    first_symbol: usize,
    bloom_filter: &'a [U64<NativeEndian>],
    /// For each bucket, the index of its first symbol, or 0.
    buckets: &'a [U32<NativeEndian>],
    /// For each symbol, its hash. The lowest bit is replaced by whether it is the last in its bucket.
    chain: &'a [U32<NativeEndian>],
}

impl<'a> HashTable<'a> {
    fn parse(bytes: &'a [u8]) -> Option<Self> {
        let header = entries::<U32<NativeEndian>>(bytes).first_chunk::<4>()?;
        let [buckets, first_symbol, bloom_words, _] = header.map(|word| word.get(NativeEndian) as usize);
        let (bloom_filter, rest) = bytes[size_of_val(header)..].split_at_checked(8 * bloom_words)?;
        let (buckets, chain) = entries(rest).split_at_checked(buckets)?;
        Some(Self { first_symbol, bloom_filter: entries(bloom_filter), buckets, chain })
    }

    /// The indexes of the symbols in the bucket that starts at the index `first`.
    fn bucket_from(&self, first: usize) -> Option<Range<usize>> {
        let chain = self.chain.get(first.checked_sub(self.first_symbol).filter(|_| first > 0)?..)?;
        Some(first..first + 1 + chain.iter().position(|hash| hash.get(NativeEndian) & 1 == 1)?)
    }

    fn has_hash(&self, index: usize, hash: u32) -> bool {
        self.chain[index - self.first_symbol].get(NativeEndian) | 1 == hash | 1
    }

    /// The indexes of the symbols that can have this hash.
    fn candidates(&self, hash: usize) -> Option<Range<usize>> {
        self.bloom_filter
            .get((hash / 64).checked_rem(self.bloom_filter.len())?)
            .filter(|word| word.get(NativeEndian) >> (hash % 64) & 1 == 1)?;
        self.bucket_from(self.buckets[hash.checked_rem(self.buckets.len())?].get(NativeEndian) as usize)
    }
}

/// The dynamic symbols of one object.
pub struct Definitions<'a> {
    bias: usize,
    /// This reaches beyond the last symbol, since the dynamic section does not give the table's length.
    pub(crate) symbols: &'a [Sym64<NativeEndian>],
    strings: &'a [u8],
    versions: &'a [U16<NativeEndian>],
    hash_table: Option<HashTable<'a>>,
    /// The number of symbols according to the older `DT_HASH` table, or 0 without one.
    count: usize,
}

impl<'a> LoadedObject<'a> {
    pub fn definitions(&self) -> Definitions<'a> {
        let table = |tag| self.table(tag).unwrap_or_default();
        Definitions {
            bias: self.bias(),
            symbols: entries(table(elf::DT_SYMTAB)),
            strings: self.sized_table(elf::DT_STRTAB, elf::DT_STRSZ),
            versions: entries(table(elf::DT_VERSYM)),
            hash_table: HashTable::parse(table(elf::DT_GNU_HASH)),
            count: entries::<U32<NativeEndian>>(table(elf::DT_HASH)).get(1).map_or(0, |count| count.get(NativeEndian))
                as usize,
        }
    }
}

impl<'a> Definitions<'a> {
    /// The symbol at `index`, unless it is undefined or an older version.
    pub(crate) fn at(&self, index: usize) -> Option<Definition<'a>> {
        let symbol = self.symbols.get(index).filter(|symbol| symbol.st_shndx.get(NativeEndian) != elf::SHN_UNDEF)?;
        if self.versions.get(index).is_some_and(|version| version.get(NativeEndian) & OLD_VERSION != 0) {
            return None;
        }
        let name = CStr::from_bytes_until_nul(self.strings.get(symbol.st_name.get(NativeEndian) as usize..)?).ok()?;
        let address = self.bias.wrapping_add(symbol.st_value.get(NativeEndian) as usize);
        Some(Definition { name, index, address, function: (symbol.st_type() == elf::STT_FUNC).then_some(address) })
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = Definition<'a>> {
        let end = self.hash_table.as_ref().and_then(|table| {
            table.bucket_from(table.buckets.iter().map(|first| first.get(NativeEndian)).max()? as usize)
        });
        (0..end.map_or(self.count, |last_bucket| last_bucket.end)).filter_map(|index| self.at(index))
    }

    pub fn find(&self, name: &CStr) -> Option<Definition<'a>> {
        self.find_hashed(elf::gnu_hash(name.to_bytes()), |other| other == name)
    }

    /// Like [`Self::find`], for a name whose GNU hash is known. `is_meant` is asked only about likely matches.
    pub(crate) fn find_hashed(&self, hash: u32, is_meant: impl Fn(&CStr) -> bool) -> Option<Definition<'a>> {
        let candidates =
            self.hash_table.as_ref().map_or(Some(0..self.count), |table| table.candidates(hash as usize))?;
        let has_hash = |&index: &usize| self.hash_table.as_ref().is_none_or(|table| table.has_hash(index, hash));
        candidates.filter(has_hash).filter_map(|index| self.at(index)).find(|definition| is_meant(definition.name))
    }
}

/// Whether any loaded object defines `name`.
pub fn is_defined(name: &CStr) -> bool {
    find_object(|object| object.definitions().find(name).map(|_| ())).is_some()
}

#[cfg(test)]
mod tests {
    use crate::linking::SymbolScope;
    use crate::loader::object::find_object;

    #[test]
    fn the_c_librarys_functions_are_found_where_dlsym_finds_them() {
        let functions = find_object(|object| {
            let definitions = Some(object.definitions()).filter(|_| object.file_name() == b"libc.so.6")?;
            assert!(definitions.find(c"no_such_function").is_none() && definitions.find(c"_dl_argv").is_none());
            let found = definitions.all().filter_map(|each| Some((each.name.to_owned(), definitions.find(each.name)?)));
            Some(Vec::from_iter(found.filter_map(|(name, definition)| Some((name, definition.function?)))))
        });
        let functions = functions.unwrap();
        // `realpath` has an older version too.
        assert!(functions.len() > 1000 && functions.iter().any(|(name, _)| **name == *c"realpath"));
        for (name, address) in functions {
            assert_eq!(SymbolScope::NEXT.symbol(&name), Some(address), "{name:?}");
        }
    }
}
