//! The loops that keep streams, TTL and schedules moving by themselves.

use std::time::Duration;

use anyhow::Result;
use evenkeel_functions::Job;

use crate::Stack;

const POLL_PAUSE: Duration = Duration::from_millis(50);
const TRIM_PAUSE: Duration = Duration::from_secs(10);
const FAILURE_PAUSE: Duration = Duration::from_secs(1);

impl Stack {
    /// Without `sweep_every`, expired items stay. Without `schedule_every`, the template's rates hold.
    pub fn run_in_background(
        &self,
        sweep_every: Option<Duration>,
        schedule_every: Option<Duration>,
    ) -> Result<()> {
        for table in self.0.pollers.keys() {
            let table = table.clone();
            self.repeat("a stream trigger", POLL_PAUSE, move |stack| poll(stack, table.clone()));
        }
        self.repeat("trimming the streams", TRIM_PAUSE, trim);
        if let Some(pause) = sweep_every {
            self.repeat("TTL", pause, async |stack| stack.sweep_tables(true).await.map(drop));
        }
        for &job in Job::ALL {
            if let Some(pause) = schedule_every.or(self.template().function(job.name())?.schedule) {
                self.repeat(job.name(), pause, move |stack| async move { stack.run(job).await.map(drop) });
            }
        }
        Ok(())
    }

    fn repeat<Work>(&self, what: &'static str, pause: Duration, work: impl Fn(Self) -> Work + Send + 'static)
    where
        Work: Future<Output = Result<()>> + Send,
    {
        let stack = self.clone();
        let for_ever = async move {
            loop {
                tokio::time::sleep(pause).await;
                if let Err(error) = work(stack.clone()).await {
                    tracing::warn!("{what} failed, and will run again: {error:#}");
                    tokio::time::sleep(FAILURE_PAUSE).await;
                }
            }
        };
        self.0.tasks.spawn(self.0.stopping.clone().run_until_cancelled_owned(for_ever));
    }
}

async fn poll(stack: Stack, table: String) -> Result<()> {
    while stack.0.pollers[&table].lock().await.poll(true).await? > 0 {}
    Ok(())
}

async fn trim(stack: Stack) -> Result<()> {
    // A second connection cannot write to tables in memory while the engine does.
    let Some(engine) = stack.0.engine.as_ref().filter(|_| !stack.0.options.in_memory) else { return Ok(()) };
    for table in stack.template().tables.iter().filter(|table| table.stream_specification.is_some()) {
        match stack.0.pollers.get(&table.name) {
            Some(poller) => {
                if let Some(passed) = poller.lock().await.passed() {
                    engine.trim_stream(&table.name, Some(passed))?;
                }
            }
            None => engine.trim_stream(&table.name, None)?,
        }
    }
    Ok(())
}
