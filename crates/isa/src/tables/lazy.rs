//! Parts of the tables that are decoded on first use, so that start-up costs next to nothing.

use std::ops::{Deref, DerefMut, Index, IndexMut};
use std::sync::OnceLock;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tenonc_ir::{Entity, Table};

#[derive(Clone, Debug)]
pub struct Lazy<T> {
    bytes: &'static [u8],
    value: OnceLock<Box<T>>,
}

pub(crate) fn encode<T: Serialize>(value: &T) -> Vec<u8> {
    postcard::to_stdvec(value).expect("tables hold nothing that postcard cannot write")
}

pub(crate) fn decode<T: Deserialize<'static>>(bytes: &'static [u8]) -> T {
    postcard::from_bytes(bytes).expect("this build wrote the tables")
}

impl<T> From<T> for Lazy<T> {
    fn from(value: T) -> Self {
        Self { bytes: &[], value: OnceLock::from(Box::new(value)) }
    }
}

impl<T: Default> Default for Lazy<T> {
    fn default() -> Self {
        T::default().into()
    }
}

impl<T: Deserialize<'static>> Deref for Lazy<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.value.get_or_init(|| decode(self.bytes))
    }
}

impl<T: Deserialize<'static>> DerefMut for Lazy<T> {
    fn deref_mut(&mut self) -> &mut T {
        let _decoded: &T = self;
        self.value.get_mut().expect("just decoded")
    }
}

impl<T: Serialize + Deserialize<'static>> Serialize for Lazy<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&encode::<T>(self))
    }
}

impl<'de: 'static, T> Deserialize<'de> for Lazy<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self { bytes: <&[u8]>::deserialize(deserializer)?, value: OnceLock::new() })
    }
}

/// Like a table of [`Lazy`] items, but with less to set up for each and less for the processor's cache to hold.
#[derive(Clone, Debug)]
pub struct LazyTable<K, T> {
    bytes: &'static [u8],
    /// Where each item starts in `bytes`. Those that were pushed later have no entry.
    starts: &'static [[u8; 4]],
    items: Table<K, OnceLock<Box<T>>>,
}

impl<K: Entity, T: DeserializeOwned> LazyTable<K, T> {
    pub fn push(&mut self, item: T) -> K {
        self.items.push(Box::new(item).into())
    }

    pub fn len(&self) -> usize {
        self.items.len()
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    pub fn keys(&self) -> impl DoubleEndedIterator<Item = K> + ExactSizeIterator + use<K, T> {
        self.items.keys()
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.keys().map(|key| &self[key])
    }

    #[inline]
    pub fn get(&self, key: K) -> Option<&T> {
        self.items.get(key).map(|_| &self[key])
    }

    #[cold]
    fn decode(&self, key: K) -> &T {
        self.items[key].get_or_init(|| decode(&self.bytes[u32::from_le_bytes(self.starts[key.index()]) as usize..]))
    }
}

impl<K, T> Default for LazyTable<K, T> {
    fn default() -> Self {
        Self { bytes: &[], starts: &[], items: Table::default() }
    }
}

impl<K: Entity, T: DeserializeOwned> Index<K> for LazyTable<K, T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, key: K) -> &T {
        self.items[key].get().map_or_else(|| self.decode(key), Box::as_ref)
    }
}

impl<K: Entity, T: DeserializeOwned> IndexMut<K> for LazyTable<K, T> {
    fn index_mut(&mut self, key: K) -> &mut T {
        self.decode(key);
        self.items[key].get_mut().expect("just decoded")
    }
}

impl<K: Entity, T: Serialize + DeserializeOwned> Serialize for LazyTable<K, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (mut starts, mut bytes) = (Vec::new(), Vec::new());
        for item in self.values() {
            starts.extend((bytes.len() as u32).to_le_bytes());
            bytes.extend(encode(item));
        }
        (starts, bytes).serialize(serializer)
    }
}

impl<'de: 'static, K, T> Deserialize<'de> for LazyTable<K, T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (starts, bytes) = <(&[u8], &[u8])>::deserialize(deserializer)?;
        let (starts, _) = starts.as_chunks();
        Ok(Self { bytes, starts, items: starts.iter().map(|_| OnceLock::new()).collect() })
    }
}
