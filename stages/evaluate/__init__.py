"""Link-prediction metrics of a MODEL."""
