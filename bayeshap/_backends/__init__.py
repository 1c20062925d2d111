"""Models that we have read: trees and linear models, alone or inside Pipelines and wrappers."""
