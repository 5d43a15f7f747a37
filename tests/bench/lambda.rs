//! A function's process behind the Lambda Runtime API, and what Linux says it has used.

use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use serde_json::{Value, json};
use tokio::sync::{Mutex, mpsc};
use tokio::task::JoinHandle;

use crate::rig::{now_millis, peak_megabytes};

const TIME_LIMIT: Duration = Duration::from_secs(300);

pub struct Lambda {
    process: Child,
    events: mpsc::UnboundedSender<String>,
    answers: mpsc::UnboundedReceiver<String>,
    server: JoinHandle<std::io::Result<()>>,
}

impl Lambda {
    pub async fn start(mut command: Command, environment: &[(String, String)]) -> Self {
        let ((events, waiting), (answered, answers)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let waiting = Arc::new(Mutex::new(waiting));
        let next = async move || {
            let event: Option<String> = waiting.lock().await.recv().await;
            let headers = [
                ("lambda-runtime-aws-request-id", "request".into()),
                (
                    "lambda-runtime-invoked-function-arn",
                    "arn:aws:lambda:us-east-1:000000000000:function:f".into(),
                ),
                ("lambda-runtime-deadline-ms", (now_millis() + TIME_LIMIT.as_millis() as i64).to_string()),
            ];
            (headers, event.unwrap_or_default())
        };
        let router = Router::new()
            .route("/2018-06-01/runtime/invocation/next", get(next))
            .route(
                "/2018-06-01/runtime/invocation/request/{outcome}",
                post(async move |answer: String| drop(answered.send(answer))),
            )
            .layer(DefaultBodyLimit::disable());
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        command
            .env_clear()
            .envs(environment.iter().cloned())
            .env("AWS_LAMBDA_RUNTIME_API", listener.local_addr().unwrap().to_string())
            .env("AWS_LAMBDA_FUNCTION_NAME", "f")
            .env("AWS_LAMBDA_FUNCTION_VERSION", "1")
            .env("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "1024");
        let listener = listener.tap_io(|socket| socket.set_nodelay(true).unwrap());
        let server = tokio::spawn(axum::serve(listener, router).into_future());
        Self { process: command.stdout(Stdio::null()).spawn().unwrap(), events, answers, server }
    }

    pub async fn invoke(&mut self, event: &Value) -> Value {
        self.events.send(event.to_string()).unwrap();
        let answer = tokio::time::timeout(TIME_LIMIT, self.answers.recv()).await.unwrap().unwrap();
        serde_json::from_str(&answer).unwrap()
    }

    /// An operator's request, which must succeed. Returns the answer's body.
    pub async fn request(&mut self, method: &str, target: &str, body: Option<Value>) -> String {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let event = json!({
            "version": "2.0", "rawPath": path, "rawQueryString": query, "isBase64Encoded": false,
            "headers": {"host": "api.example", "content-type": "application/json"},
            "body": body.map(|body| body.to_string()),
            "requestContext": {
                "requestId": "gateway", "timeEpoch": 0, "http": {"method": method, "path": path},
                "authorizer": {"jwt": {"claims": {"sub": "bench", "cognito:groups": "[operators]"}}},
            },
        });
        let answer = self.invoke(&event).await;
        assert_eq!(answer["statusCode"], 200, "{answer}");
        answer["body"].as_str().unwrap().into()
    }

    /// User and system time of all its threads.
    pub fn cpu(&self) -> Duration {
        let threads = std::fs::read_dir(format!("/proc/{}/task", self.process.id())).unwrap();
        let stats =
            threads.filter_map(|thread| std::fs::read_to_string(thread.ok()?.path().join("schedstat")).ok());
        Duration::from_nanos(stats.map(|stat| stat.split(' ').next().unwrap().parse::<u64>().unwrap()).sum())
    }

    pub fn peak_megabytes(&self) -> f64 {
        peak_megabytes(&self.process).unwrap()
    }
}

impl Drop for Lambda {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
        self.server.abort();
    }
}
