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
        for trigger in 0..self.0.triggers.len() {
            self.repeat("a stream trigger", POLL_PAUSE, move |stack| poll(stack, trigger));
        }
        self.repeat("trimming the streams", TRIM_PAUSE, trim);
        if let Some(pause) = sweep_every {
            self.repeat("TTL", pause, async |stack| stack.sweep_tables(true).await.map(drop));
        }
        let is_in_stack = |job: &&Job| job.applications().iter().any(|&it| self.0.settings.has(it));
        for &job in Job::ALL.iter().filter(is_in_stack) {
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

async fn poll(stack: Stack, trigger: usize) -> Result<()> {
    while stack.0.triggers[trigger].poller.lock().await.poll(true).await? > 0 {}
    Ok(())
}

async fn trim(stack: Stack) -> Result<()> {
    // A second connection cannot write to tables in memory while the engine does.
    let Some(engine) = stack.0.engine.as_ref().filter(|_| !stack.0.options.in_memory) else { return Ok(()) };
    for table in stack.template().tables.iter().filter(|table| table.stream_specification.is_some()) {
        let mut positions = Vec::new();
        for trigger in stack.0.triggers.iter().filter(|trigger| trigger.table == table.name) {
            // A trigger that has passed nothing yet needs every record.
            positions.push(trigger.poller.lock().await.passed().map_or(Ok(0), str::parse)?);
        }
        engine.trim_stream(&table.name, positions.into_iter().min())?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use aws_sdk_dynamodb::types::AttributeValue;

    use super::*;
    use crate::Options;

    #[tokio::test]
    async fn two_triggers_on_one_stream_each_get_every_record_however_it_is_trimmed() {
        let folder = tempfile::tempdir().unwrap();
        let mut options = Options::new(folder.path());
        let shared_stream = options.template.replace("DataTable.StreamArn", "LikeTable.StreamArn");
        options.template = shared_stream.replace("FilterCriteria:", "UnusedCriteria:");
        let stack = Stack::start(options).await.unwrap();
        for user in ["a", "b", "c"] {
            let put = stack.dynamodb().put_item().table_name("evenkeel-LikeTable");
            let key = AttributeValue::S(user.into());
            put.item("pk", key.clone()).item("sk", key).send().await.unwrap();
        }
        for trigger in 0..stack.0.triggers.len() {
            poll(stack.clone(), trigger).await.unwrap();
            trim(stack.clone()).await.unwrap();
        }
        let delivered = stack.triggers().into_iter().map(|trigger| (trigger.function, trigger.delivered));
        assert_eq!(Vec::from_iter(delivered), [("matcher", 3), ("archiver", 3)]);
    }

    #[tokio::test]
    async fn a_template_that_lacks_a_function_of_an_application_that_is_on_is_refused() {
        for binary in ["matcher", "compactor"] {
            let folder = tempfile::tempdir().unwrap();
            let mut options = Options::new(folder.path());
            options.template = options.template.replace(&format!("Binary: {binary}"), "Binary: mistyped");
            let started = Stack::start(options).await.and_then(|stack| stack.run_in_background(None, None));
            assert_eq!(started.unwrap_err().to_string(), format!("this stack has no function for {binary}"));
        }
    }
}
