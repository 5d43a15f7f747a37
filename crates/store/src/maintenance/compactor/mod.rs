//! The compactor, a scheduled job that looks after the archive. It seals finished days, merges small objects,
//! repairs damaged ones, and removes deleted readings.
//!
//! A **run** works through the items that are due. Each gets a **task**, a limited time spent on its device.
//! A task runs the compactions that its days need. The module `day` defines
//! compactions, copies, lists and retired objects.
//!
//! Two runs may work on the same day at once. Leases only avoid duplicate work. Safety comes from the order
//! of each change: write the new objects, swap them into the day's list unless another run has taken over,
//! wait a grace period for readers of the old list, and only then delete the old objects.

mod clean;
mod day;
#[path = "../../manifest/lease.rs"]
mod lease;
mod merge;
#[path = "seal.rs"]
mod open_days;
mod plan;
#[path = "task.rs"]
mod range;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use evenkeel_shard::Layout;
use evenkeel_table::jobs::work_through;
use evenkeel_table::{Entity, Id};
use jiff::Timestamp;
use tokio::sync::{Mutex, Semaphore};
use tokio::time::Instant;

use self::plan::Goal;
use crate::day::DayList;
use crate::deletion::GenerationItem;
use crate::hex64::Hex64;
use crate::openings::Openings;
use crate::unlisted::DayItem;
use crate::{Device, Iot, Result};

/// Most days are small, and wait for the network, so many go at once.
const CONCURRENT_DAYS: usize = 24;
/// After this long, a device with much to do goes to the back of the queue.
const TASK_TIME: Duration = Duration::from_secs(30);

/// What can be due.
#[derive(Entity)]
#[expect(clippy::large_enum_variant, reason = "only a few hundred are held at a time")]
enum Work {
    OpenDays(Openings),
    Record(DayList),
    Unlisted(DayItem),
    Tombstones(GenerationItem),
}

impl Work {
    /// The device's id, and the registration, if the work is of only one.
    fn owner(&self) -> (&Id, Option<Hex64>) {
        match self {
            Self::OpenDays(it) => (&it.device, None),
            Self::Record(it) => (&it.device, Some(it.registration)),
            Self::Unlisted(it) => (&it.device, Some(it.registration)),
            Self::Tombstones(it) => (&it.device, Some(it.registration)),
        }
    }
}

/// One run of the job.
pub(crate) struct Run {
    deadline: Instant,
    days: Semaphore,
    /// Bounds memory: a day must hold this lock, the "heavy turn", to load many readings at once.
    heavy_turn: Mutex<()>,
    /// Whether some work was put back, and can go on at once.
    has_more: AtomicBool,
    tasks: AtomicUsize,
}

/// The job's look at one device.
struct Task<'a> {
    run: &'a Run,
    device: Device,
    layout: Arc<Layout>,
    openings: Openings,
    /// A copy is recorded as beginning at this time. It is taken before the layout is read, so that the
    /// layout includes every partition that had been written to by then.
    began: Timestamp,
    ends: Instant,
}

/// How far the work on a day got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Outcome {
    Done,
    /// The task's time ran out.
    Paused,
    /// Another job has the day, or the archiver is still adding to it.
    Blocked,
}

impl Iot {
    /// Seals and compacts until nothing is due or `deadline` passes. Returns how many items of work it
    /// looked at, each a day, or a device's open days or deletions.
    pub async fn compact(&self, deadline: Instant) -> Result<usize> {
        let run = Run::until(deadline);
        let lane = |lane| Openings::due(lane).collection::<Work>();
        let mut failure = None;
        while run.has_more.swap(false, Ordering::Relaxed) && Instant::now() < deadline {
            let job = |work| Box::pin(self.work_on(&run, work));
            let worked = work_through(&self.control, lane, CONCURRENT_DAYS, deadline, job).await;
            failure = failure.or(worked.err());
        }
        failure.map_or(Ok(run.tasks.into_inner()), Err)
    }

    /// Migrates a marked day without waiting for its turn. Returns false if the job must finish that later.
    pub(crate) async fn migrate_now(&self, run: &Run, mark: DayItem) -> Result<bool> {
        let (date, work) = (mark.date, Work::Unlisted(mark));
        while let Some(task) = self.begin_task(run, &work).await? {
            match self.migrate(&task, date).await? {
                Outcome::Paused => {}
                outcome => return Ok(outcome == Outcome::Done),
            }
        }
        Ok(true)
    }

    async fn work_on(&self, run: &Run, work: Work) -> Result<()> {
        // Sealing is off. The open days stay due, so they are sealed as soon as it is turned on.
        if matches!(work, Work::OpenDays(_)) && self.settings.seal_after.is_none() {
            return Ok(());
        }
        run.tasks.fetch_add(1, Ordering::Relaxed);
        let Some(task) = self.begin_task(run, &work).await? else { return Ok(()) };
        match work {
            Work::OpenDays(_) => self.seal_open_days(&task).await,
            Work::Unlisted(mark) => self.migrate(&task, mark.date).await.map(drop),
            Work::Record(DayList { date, .. }) => {
                // If the day is also due to be sealed, do that here. The task for the device's open days
                // would find the day leased to this one, and skip it.
                let due_at = task.openings.term_of(date).map(|term| term.due_at(self.settings.grace));
                let is_ripe = self.settings.seal_after.is_some() && self.settings.ripe_at(date) <= task.began;
                let goal =
                    due_at.filter(|due| is_ripe && *due <= task.began).map_or(Goal::Upkeep, Goal::Copy);
                self.compact_day(&task, date, goal).await.map(drop)
            }
            Work::Tombstones(_) => self.clean_up(&task).await,
        }
    }

    /// `None` if the device is deleted. What a slow writer left behind of it is then removed.
    async fn begin_task<'a>(&self, run: &'a Run, work: &Work) -> Result<Option<Task<'a>>> {
        let (began, ends) = (self.now(), run.deadline.min(Instant::now() + TASK_TIME));
        let (id, registration) = work.owner();
        // Read the openings before the device. If the device is then missing, they are leftovers. In the
        // other order, they could belong to a new device that was registered between the two reads.
        let layout = self.shards.layout(id.as_str()).await?;
        let (device, openings) = (self.control.get(Device::key(id)).await?, Openings::of(id, &layout)?);
        match (device.filter(|it| registration.is_none_or(|own| own == it.registration)), work) {
            (Some(device), _) => {
                return Ok(device.is_live().then_some(Task { run, device, layout, openings, began, ends }));
            }
            (None, Work::Record(record)) => self.purge_day(id, record.day()).await?,
            (None, Work::Unlisted(unlisted)) => self.purge_day(id, unlisted.day()).await?,
            (None, Work::Tombstones(record)) => self.purge_tombstones(id, record.registration).await?,
            (None, Work::OpenDays(_)) => {
                let unchanged = Openings::VERSION.equals(openings.version);
                unless_changed(self.control.delete(Openings::key(id)).when(unchanged).await)?;
            }
        }
        Ok(None)
    }
}

impl Run {
    pub fn until(deadline: Instant) -> Self {
        let (days, has_more) = (Semaphore::new(CONCURRENT_DAYS), AtomicBool::new(true));
        Self { deadline, days, heavy_turn: Mutex::default(), has_more, tasks: AtomicUsize::new(0) }
    }
}

impl Task<'_> {
    fn is_over(&self) -> bool {
        Instant::now() >= self.ends
    }

    fn pause(&self) -> Outcome {
        self.run.has_more.store(true, Ordering::Relaxed);
        Outcome::Paused
    }
}

/// A conditional write that lost to another writer has nothing left to do.
fn unless_changed(outcome: evenkeel_table::Result<()>) -> evenkeel_table::Result<()> {
    outcome.or_else(|error| if error.is_condition_failed() { Ok(()) } else { Err(error) })
}
