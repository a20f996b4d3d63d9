"""The classic probes: of tags, spans, trees and numbers."""
