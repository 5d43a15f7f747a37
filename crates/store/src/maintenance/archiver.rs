//! The archiver: writes the readings that TTL removed from DynamoDB to S3, unless the day's record proves
//! that sealing has copied them already.

use std::collections::BTreeMap;

use evenkeel_archive::{Archive, Day, Lineage, Listed, ObjectWriter};
use evenkeel_series::{Reading, sort_and_drop_copies};
use evenkeel_table::{Error, Id};
use futures::{StreamExt, TryStreamExt, stream};

use crate::day::DayList;
use crate::deletion::History;
use crate::hex64::Hex64;
use crate::item::Content;
use crate::{DataItem, Device, Iot, Result};

const CONCURRENT_DAYS: usize = 32;
/// A stream batch of packs can decode to far more than a function's memory. So only one day at a time
/// goes on decoding past this weight.
const LIGHT_WEIGHT: usize = 512 << 10;

type HeavyTurn = tokio::sync::Mutex<()>;

impl Iot {
    /// Returns once every reading is in S3, or was dropped because it or its device is deleted. Safe to
    /// repeat, with the same items or others among them.
    pub async fn archive_items(&self, items: Vec<DataItem>) -> Result<()> {
        let mut days = BTreeMap::<(Day, Id), Vec<DataItem>>::new();
        for item in items {
            let ((id, registration), (.., date)) = (item.device(), item.place());
            days.entry((Day { registration: registration.0, date }, id)).or_default().push(item);
        }
        let turn = HeavyTurn::default();
        let jobs = Vec::from_iter(
            days.into_iter().map(|((day, id), items)| self.archive_day(id, day, items, &turn)),
        );
        stream::iter(jobs).buffer_unordered(CONCURRENT_DAYS).try_collect().await
    }

    async fn archive_day(&self, id: Id, day: Day, mut items: Vec<DataItem>, turn: &HeavyTurn) -> Result<()> {
        let record = self.control.get(DayList::key(&id, Hex64(day.registration), day.date)).await?;
        items.retain(|item| {
            !record.as_ref().is_some_and(|it| it.has_copied(item.stay(), self.settings.grace))
        });
        let mut items: Vec<_> = items.into_iter().map(DataItem::into_content).collect::<Result<_, _>>()?;
        let count = items.iter().map(Content::count).sum();
        if count == 0 {
            return Ok(());
        }
        let device = self.control.get(Device::key(&id)).await?;
        let Some(device) = device.filter(|it| it.is_live() && it.registration.0 == day.registration) else {
            self.count("ReadingsDropped", count);
            return Ok(());
        };
        let history = self.history(&device, day.date).await?;
        items.retain(|item| !history.tombstones.cover(item.bounds()));
        if items.is_empty() {
            return Ok(());
        }

        // The day's record is written before any object. The purger finds a deleted device's objects only through it.
        let record = match record {
            Some(record) => record,
            None => self.create_record(&id, day).await?,
        };
        if record.is_full() {
            let problem =
                format!("{id} has too many objects on {}, until the compactor has merged them", day.date);
            return Err(crate::Error::Busy(problem));
        }
        let written = self.write_objects(&id, day, items, &history, turn).await?;
        self.add_to_list(&record, &written).await?;
        self.count("ReadingsArchived", count);
        Ok(())
    }

    async fn create_record(&self, id: &Id, day: Day) -> Result<DayList> {
        let empty = DayList { due_at: Some(self.after_grace(self.now())), ..DayList::empty(id, day) };
        let create = |stored: Option<_>| stored.is_none().then(|| empty.clone());
        Ok(self
            .control
            .modify(DayList::key(id, empty.registration, day.date), create)
            .await?
            .unwrap_or(empty))
    }

    async fn write_objects(
        &self,
        id: &Id,
        day: Day,
        mut items: Vec<Content>,
        history: &History,
        turn: &HeavyTurn,
    ) -> Result<Vec<Listed>> {
        let write = async |mut readings: Vec<Reading>| {
            sort_and_drop_copies(&mut readings);
            let mut writer = ObjectWriter::new(id.as_str(), day)?;
            writer.add(&readings)?;
            self.archive.put(writer, &Lineage::new(self.random_number(), history.generation), None).await
        };
        items.sort_by_key(|item| item.range);
        let (mut written, mut readings, mut weight, mut held_turn) = (Vec::new(), Vec::new(), 0, None);
        for item in items {
            if weight > LIGHT_WEIGHT && held_turn.is_none() {
                held_turn = Some(turn.lock().await);
            }
            let mut more = item.pick(|times| 0..times.len())?;
            history.tombstones.apply(item.bounds(), &mut more);
            let more_weight: usize = more.iter().map(Reading::weight).sum();
            if weight + more_weight > Archive::SMALL_OBJECT_WEIGHT {
                written.extend(write(std::mem::take(&mut readings)).await?);
                weight = 0;
            }
            readings.extend(more);
            weight += more_weight;
        }
        written.extend(write(readings).await?);
        Ok(written)
    }

    /// `before` is the record as it was before the objects were written.
    async fn add_to_list(&self, before: &DayList, written: &[Listed]) -> Result<()> {
        // The compactor merges whatever it finds in the folder, so it may have replaced these objects
        // already. While they are retired, the record still names them. But if a sweep has run since, they
        // may be deleted and forgotten, and must not be listed. The call then fails, and a retry writes them
        // again.
        let is_unswept = |record: &DayList| record.sweeps == before.sweeps;
        let add = |stored: Option<DayList>| {
            let mut record = stored.filter(is_unswept)?;
            let new = Vec::from_iter(written.iter().filter(|listed| !record.knows(&listed.object().name())));
            record.objects.extend(new.iter().map(ToString::to_string));
            record.added_at = Some(self.now());
            record.bring_forward(self.after_grace(self.now()));
            (!new.is_empty()).then_some(record)
        };
        let stored =
            self.control.modify(DayList::key(&before.device, before.registration, before.date), add).await?;
        let is_listed = |record: &DayList| written.iter().all(|listed| record.knows(&listed.object().name()));
        if stored.as_ref().is_some_and(is_listed) { Ok(()) } else { Err(Error::Contended.into()) }
    }
}
