-- An experiment in format version 1, which every later release must open. Never regenerate it.
PRAGMA application_id = 1112698475;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE log (
    position INTEGER PRIMARY KEY, kind TEXT NOT NULL, time REAL NOT NULL, question INTEGER NOT NULL,
    left_item INTEGER NOT NULL, right_item INTEGER NOT NULL, share REAL NOT NULL, weight REAL NOT NULL,
    judge TEXT NOT NULL, flag INTEGER NOT NULL, detail TEXT NOT NULL
);
INSERT INTO "log" VALUES(1,'settings',1800000000.0,0,-1,-1,0.0,0.0,'',0,'{"seed": 3, "expiry": 86400.0}');
INSERT INTO "log" VALUES(2,'settings',1800000000.0,0,-1,-1,0.0,0.0,'',0,'{"policy": {"selection": {"name": "expected-loss", "top": null}, "stopping": [{"name": "confidence", "confidence": 0.9, "tolerance": 0.5, "top": null}, {"name": "budget", "comparisons": 10}], "prior": {"name": "normal", "scale": 1.5, "learned": false}, "model": "btl"}}');
INSERT INTO "log" VALUES(3,'add',1800000000.0,0,-1,-1,0.0,0.0,'',0,'["ash", "birch", "cedar", "oak"]');
INSERT INTO "log" VALUES(4,'forbid',1800000000.0,0,-1,-1,0.0,0.0,'',0,'[[0, 1]]');
INSERT INTO "log" VALUES(5,'collected',1800000000.0,0,0,3,1.0,1.0,'',1,'');
INSERT INTO "log" VALUES(6,'ask',1800000000.0,1,2,0,0.0,0.0,'',1,'');
INSERT INTO "log" VALUES(7,'ask',1800000000.0,2,3,1,0.0,0.0,'',1,'');
INSERT INTO "log" VALUES(8,'ask',1800000000.0,3,0,3,0.0,0.0,'',0,'');
INSERT INTO "log" VALUES(9,'ask',1800000000.0,4,3,0,0.0,0.0,'',1,'');
INSERT INTO "log" VALUES(10,'ask',1800000000.0,5,0,3,0.0,0.0,'',0,'');
INSERT INTO "log" VALUES(11,'ask',1800000000.0,6,3,0,0.0,0.0,'',1,'');
INSERT INTO "log" VALUES(12,'ask',1800000000.0,7,0,3,0.0,0.0,'',0,'');
INSERT INTO "log" VALUES(13,'answer',1800000000.0,1,2,0,1.0,1.0,'one',0,'');
INSERT INTO "log" VALUES(14,'answer',1800000000.0,2,3,1,0.5,1.0,'one',0,'');
INSERT INTO "log" VALUES(15,'answer',1800000000.0,3,0,3,0.75,1.0,'two',0,'');
INSERT INTO "log" VALUES(16,'skip',1800000000.0,4,3,0,0.0,0.0,'',0,'');
INSERT INTO "log" VALUES(17,'answer',1800000000.0,5,0,3,1.0,1.0,'odd',0,'');
INSERT INTO "log" VALUES(18,'answer',1800000000.0,6,3,0,1.0,1.0,'',0,'');
INSERT INTO "log" VALUES(19,'undo',1800000000.0,6,3,0,1.0,1.0,'',0,'');
INSERT INTO "log" VALUES(20,'hold',1800000000.0,7,0,3,0.0,0.0,'',0,'nobody');
INSERT INTO "log" VALUES(21,'expire',1800000000.0,7,0,3,0.0,0.0,'',0,'');
INSERT INTO "log" VALUES(22,'add',1800000000.0,0,-1,-1,0.0,0.0,'',0,'["elm"]');
INSERT INTO "log" VALUES(23,'retire',1800000000.0,0,-1,-1,0.0,0.0,'',0,'[3]');
INSERT INTO "log" VALUES(24,'allow',1800000000.0,0,-1,-1,0.0,0.0,'',0,'[[0, 1]]');
INSERT INTO "log" VALUES(25,'leave_out',1800000000.0,0,-1,-1,0.0,0.0,'two',0,'');
INSERT INTO "log" VALUES(26,'bring_back',1800000000.0,0,-1,-1,0.0,0.0,'two',0,'');
INSERT INTO "log" VALUES(27,'leave_out',1800000000.0,0,-1,-1,0.0,0.0,'odd',0,'');
INSERT INTO "log" VALUES(28,'settings',1800000000.0,0,-1,-1,0.0,0.0,'',0,'{"policy": {"selection": {"name": "expected-loss", "top": null}, "stopping": [{"name": "confidence", "confidence": 0.9, "tolerance": 0.5, "top": null}, {"name": "budget", "comparisons": 30}], "prior": {"name": "normal", "scale": 1.5, "learned": false}, "model": "btl"}}');
CREATE TABLE summary (layout INTEGER PRIMARY KEY, facts TEXT NOT NULL, counts BLOB NOT NULL);
CREATE INDEX by_question ON log (question) WHERE question > 0;
CREATE TRIGGER no_update BEFORE UPDATE ON log BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;
CREATE TRIGGER no_delete BEFORE DELETE ON log BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;
COMMIT;
