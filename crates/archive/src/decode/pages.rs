//! A column chunk's pages, made ready for the Parquet library's column reader.
//!
//! Left to itself, that makes two zstd contexts for each chunk, and a shared pointer for each text. Together those took half
//! of a read.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use evenkeel_series::inflate;
use parquet::basic::{Compression, Encoding, Type as PhysicalType};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor, Type};

use super::{Slice, damaged};

/// Far more than a row group has.
const MOST_PAGE_BYTES: usize = 256 << 20;

pub(super) struct Pages {
    pub column: ColumnDescPtr,
    pages: VecDeque<Page>,
}

impl Pages {
    pub fn of(chunk: &ColumnChunkMetaData, slice: Arc<Slice>, rows: usize) -> Result<Self> {
        let as_stored = chunk.clone().into_builder().set_compression(Compression::UNCOMPRESSED).build()?;
        let inflated = |page: Result<Page>| {
            let mut page = page?;
            let (Page::DictionaryPage { buf, .. } | Page::DataPage { buf, .. }) = &mut page else {
                return Err(damaged("a page is of an unknown kind"));
            };
            *buf = inflate(buf, MOST_PAGE_BYTES).map_err(|_| damaged("a page does not decompress"))?.into();
            Ok(page)
        };
        let pages =
            SerializedPageReader::new(slice, &as_stored, rows, None)?.map(inflated).collect::<Result<_>>()?;
        Ok(Self { column: chunk.column_descr_ptr(), pages })
    }

    /// If its texts are all in a dictionary, it becomes a column of their places there, and returns the dictionary.
    pub fn take_dictionary(&mut self) -> Result<Option<Vec<Bytes>>> {
        let is_coded = self.pages.iter().skip(1).all(|page| page.encoding() == Encoding::RLE_DICTIONARY);
        let (Some(Page::DictionaryPage { buf, num_values, .. }), true) = (self.pages.front_mut(), is_coded)
        else {
            return Ok(None);
        };
        let mut next = |_| {
            let length =
                buf.try_get_u32_le().ok().map(|length| length as usize).filter(|it| *it <= buf.len());
            length.map(|length| buf.split_to(length)).ok_or_else(|| damaged("a dictionary is short"))
        };
        let texts = (0..*num_values).map(&mut next).collect::<Result<_>>()?;
        *buf = (0..*num_values).flat_map(u32::to_le_bytes).collect();
        let (places, old) =
            (Type::primitive_type_builder("place", PhysicalType::INT32).build()?, &self.column);
        self.column = ColumnDescriptor::new(
            places.into(),
            old.max_def_level(),
            old.max_rep_level(),
            old.path().clone(),
        )
        .into();
        Ok(Some(texts))
    }
}

impl Iterator for Pages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.pages.pop_front().map(Ok)
    }
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        Ok(self.pages.pop_front())
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        Ok(self.pages.front().map(|page| {
            let is_dict = page.is_dictionary_page();
            PageMetadata {
                num_rows: None,
                num_levels: (!is_dict).then_some(page.num_values() as usize),
                is_dict,
            }
        }))
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.pages.pop_front();
        Ok(())
    }
}
