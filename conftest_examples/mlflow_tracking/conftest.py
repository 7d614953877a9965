"""Log each run to MLflow: `pip install mlflow`, and then see them with `mlflow ui`.

MLFLOW_TRACKING_URI names another store than the mlflow.db in this directory.
"""


def pytest_taubench_finished(run):
    import mlflow  # here, so that no worker of `-n` loads it

    mlflow.set_experiment("taubench")
    with mlflow.start_run(run_name=run.folder.name, tags=run.tags):
        mlflow.log_metrics(run.metrics)
        mlflow.log_artifact(run.folder / "summary.md")
